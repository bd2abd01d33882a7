"""AsciiMath, which MathJax also typesets, to LaTeX."""

import re

from .mathml import join
from .symbols import COMMANDS, FUNCTIONS

SHORTHANDS = r"""
+- \pm -+ \mp * \cdot ** \ast *** \star xx \times -: \div // / @ \circ o+ \oplus ox \otimes ^^ \wedge vv \vee
nn \cap uu \cup != \neq <= \leq >= \geq le \leq ge \geq lt < gt > -= \equiv ~= \cong ~~ \approx prop \propto
!in \notin sub \subset sup \supset sube \subseteq supe \supseteq not \neg => \Rightarrow <=> \Leftrightarrow
AA \forall EE \exists -> \to |-> \mapsto rarr \to larr \leftarrow harr \leftrightarrow oo \infty del \partial
grad \nabla O/ \emptyset ... \ldots /_ \angle :. \therefore _|_ \perp quad \quad % \% and \land or \lor
CC \mathbb{C} NN \mathbb{N} QQ \mathbb{Q} RR \mathbb{R} ZZ \mathbb{Z}
"""
_pairs = SHORTHANDS.split()
SYMBOLS = {name: "\\" + name for name in (*COMMANDS.values(), *FUNCTIONS)}
SYMBOLS |= dict(zip(_pairs[::2], _pairs[1::2], strict=True)) | {"\\ ": "\\ "}
UNARY = {name: "\\" + name for name in ("sqrt", "hat", "vec", "dot", "ddot", "tilde")}
UNARY |= {"bar": r"\overline", "ul": r"\underline", "bb": r"\mathbf", "bbb": r"\mathbb", "cc": r"\mathcal"}
BINARY = {"frac": r"\frac{%s}{%s}", "root": r"\sqrt[%s]{%s}", "stackrel": r"\overset{%s}{%s}"}
OPENERS = {"(": "(", "[": "[", "{": r"\{", "(:": r"\langle", "{:": ""}
CLOSERS = {")": ")", "]": "]", "}": r"\}", ":)": r"\rangle", ":}": ""}
_names = sorted([*SYMBOLS, *UNARY, *BINARY, *OPENERS, *CLOSERS, "abs"], key=len, reverse=True)
TOKEN = re.compile(r'"[^"]*"|text\([^)]*\)|' + "|".join(map(re.escape, _names)) + r"|\d+(?:\.\d+)?|\S")
MAX_TOKENS = 300
ROW = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
MATRIX = re.compile(rf"{ROW.pattern}(?:,{ROW.pattern})+")


def asciimath_to_latex(source: str) -> str:
    tokens = TOKEN.findall(source)[::-1]
    if len(tokens) > MAX_TOKENS:
        return source
    parts = [expression(tokens)]
    while tokens:
        parts += [CLOSERS[tokens.pop()], expression(tokens)]
    return join(parts)


def expression(tokens: list[str]) -> str:
    """Tokens are taken from the end of the list, up to a closing bracket."""
    parts = []
    while tokens and tokens[-1] not in CLOSERS:
        whole, bare = term(tokens)
        if tokens[-1:] == ["/"] and len(tokens) > 1:
            tokens.pop()
            whole = rf"\frac{{{bare}}}{{{term(tokens)[1]}}}"
        parts.append(whole)
    return join(parts)


def term(tokens: list[str]) -> tuple[str, str]:
    """A term's LaTeX, and the same without the brackets that only grouped it."""
    whole, bare = operand(tokens)
    for script in "_^":
        if tokens[-1:] == [script]:
            tokens.pop()
            sign = tokens.pop() if tokens[-1:] == ["-"] else ""
            whole = bare = f"{whole}{script}{{{sign}{operand(tokens)[1]}}}"
    return whole, bare


def operand(tokens: list[str]) -> tuple[str, str]:
    if not tokens or tokens[-1] in CLOSERS:
        return "", ""
    token = tokens.pop()
    if token in OPENERS:
        inside = expression(tokens)
        if MATRIX.fullmatch(inside) and "," in ROW.findall(inside)[0]:
            rows = r" \\ ".join(row.replace(",", " & ") for row in ROW.findall(inside))
            inside = rf"\begin{{matrix}}{rows}\end{{matrix}}"
        return join([OPENERS[token], inside, CLOSERS[tokens.pop()] if tokens else ""]), inside
    if token in UNARY:
        latex = f"{UNARY[token]}{{{operand(tokens)[1]}}}"
    elif token in BINARY:
        latex = BINARY[token] % (operand(tokens)[1], operand(tokens)[1])
    elif token == "abs":
        latex = f"|{operand(tokens)[1]}|"
    elif len(token) > 1 and token.startswith(('"', "text(")):
        latex = rf"\text{{{token.removeprefix('text')[1:-1]}}}"
    else:
        latex = SYMBOLS.get(token, token)
    return latex, latex
