"""Presentation MathML to LaTeX."""

import re
import unicodedata

from selectolax.lexbor import LexborNode

from .symbols import FUNCTIONS, LATEX

MAX_DEPTH = 60
TOKENS = frozenset({"mi", "mn", "mo", "ms"})
SILENT = frozenset({"annotation", "annotation-xml", "mphantom", "none", "mprescripts"})
FONTS = {
    "bold": r"\mathbf",
    "bold-italic": r"\boldsymbol",
    "double-struck": r"\mathbb",
    "script": r"\mathcal",
    "fraktur": r"\mathfrak",
    "sans-serif": r"\mathsf",
    "monospace": r"\mathtt",
}
OVER = {
    **dict.fromkeys("^ˆ\u0302", r"\hat"),
    **dict.fromkeys("~˜\u0303", r"\tilde"),
    **dict.fromkeys("¯‾―_\u0304\u0305", r"\overline"),
    **dict.fromkeys("→\u20d7", r"\vec"),
    **dict.fromkeys("˙.\u0307", r"\dot"),
    "¨": r"\ddot",
    "⏞": r"\overbrace",
}
UNDER = {**dict.fromkeys("_¯―\u0332", r"\underline"), "⏟": r"\underbrace"}
TAKES_LIMITS = re.compile(r"\\(?:sum|prod|coprod|i+nt|oint|big[a-z]+|lim[a-z]*|max|min|sup|inf|(?:over|under)brace.*)$")
ENDS_IN_COMMAND = re.compile(r"\\[a-zA-Z]+$")
ATOM = re.compile(r"\\[a-zA-Z]+(?:\{[^{}]*\})?|[0-9.]+|.")


def mathml_to_latex(node: LexborNode, depth: int = 0) -> str:
    tag = (node.tag or "").rpartition(":")[2]
    if tag in SILENT:
        return ""
    if tag in TOKENS or depth > MAX_DEPTH:
        return token(node, tag)
    if tag == "mtext":
        words = node.text().replace("\xa0", " ")
        return rf"\text{{{words}}}" if words.strip() else r"\ "
    if tag == "mspace":
        return r"\\" if node.attributes.get("linebreak") == "newline" else r"\,"
    children = [child for child in node.iter() if child.is_element_node]
    parts = [mathml_to_latex(child, depth + 1) for child in children]
    match tag, parts:
        case "mfrac", [top, bottom]:
            if re.fullmatch(r"0[a-z]*", node.attributes.get("linethickness") or ""):
                return rf"{{{top} \atop {bottom}}}"
            return rf"\frac{{{top}}}{{{bottom}}}"
        case "msqrt", _:
            return rf"\sqrt{{{join(parts)}}}"
        case "mroot", [base, index]:
            return rf"\sqrt[{index}]{{{base}}}"
        case "msup", [base, power]:
            return f"{atom(base)}{power}" if power and not power.strip("'") else f"{atom(base)}^{{{power}}}"
        case "msub", [base, index]:
            return f"{atom(base)}_{{{index}}}"
        case "msubsup" | "munderover", [base, low, high]:
            return f"{atom(base)}_{{{low}}}^{{{high}}}"
        case "mover", [base, above]:
            return stack(base, above, OVER.get(children[1].text().strip()), "^", r"\overset")
        case "munder", [base, below]:
            return stack(base, below, UNDER.get(children[1].text().strip()), "_", r"\underset")
        case "mmultiscripts", [base, *scripts]:
            split = next((i for i, child in enumerate(children[1:]) if child.tag == "mprescripts"), len(scripts))
            return script_pairs(scripts[split + 1 :], "{}") + atom(base) + script_pairs(scripts[:split], "")
        case "mfenced", _:
            attributes = node.attributes
            left, right = (escape(attributes.get(*side) or ".") for side in (("open", "("), ("close", ")")))
            separator = (attributes.get("separators", ",") or "")[:1]
            return join([r"\left", left, separator.join(parts) if separator else join(parts), r"\right", right])
        case "mtable", _:
            return r"\begin{matrix}" + r" \\ ".join(parts) + r"\end{matrix}"
        case "mtr" | "mlabeledtr", _:
            return " & ".join(parts[tag == "mlabeledtr" :])
        case "semantics" | "maction", [first, *_]:
            return first
    return join(parts) if children else escape(node.text().strip())


def token(node: LexborNode, tag: str) -> str:
    text = " ".join(node.text().split())
    if text in FUNCTIONS:
        return "\\" + text
    font = FONTS.get(node.attributes.get("mathvariant") or "")
    if font is None and tag == "mi" and len(text) > 1 and text.isalpha():
        font = r"\mathrm"
    return f"{font}{{{escape(text)}}}" if font else escape(text)


def escape(text: str) -> str:
    # Letters of the mathematical alphabets, from U+1D400, are plain letters in a font.
    plain = (unicodedata.normalize("NFKC", char) if char >= "\U0001d400" else char for char in text)
    return join([LATEX.get(char, char) for char in plain])


def join(parts: list[str]) -> str:
    """Concatenate, with a space only where a letter would run into a command's name."""
    pieces: list[str] = []
    for part in filter(None, parts):
        if pieces and part[0].isalpha() and ENDS_IN_COMMAND.search(pieces[-1][-24:]):
            pieces.append(" ")
        pieces.append(part)
    return "".join(pieces)


def atom(latex: str) -> str:
    return latex if ATOM.fullmatch(latex) else f"{{{latex}}}"


def stack(base: str, script: str, accent: str | None, limit: str, command: str) -> str:
    if accent:
        return f"{accent}{{{base}}}"
    return f"{base}{limit}{{{script}}}" if TAKES_LIMITS.match(base) else f"{command}{{{script}}}{{{base}}}"


def script_pairs(scripts: list[str], anchor: str) -> str:
    pairs = zip(scripts[::2], scripts[1::2], strict=False)
    return "".join(anchor + (f"_{{{low}}}" if low else "") + (f"^{{{high}}}" if high else "") for low, high in pairs)
