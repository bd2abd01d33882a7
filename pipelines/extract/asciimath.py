def asciimath_to_latex(s: str) -> str:
    return s
