"""The LaTeX of an element that shows a formula, however it was typeset."""

import re
from urllib.parse import unquote, unquote_plus

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ...core.documents import Kind
from .asciimath import asciimath_to_latex
from .marks import EDGE, mark
from .markup import read_markup
from .mathml import mathml_to_latex

Attributes = dict[str, str | None]

FORMULA_TAGS = frozenset({"math", "mml:math", "m:math", "mjx-container", "mathjax", "math-renderer", "d-math"})
# MathJax 2 puts a preview and a rendering in front of the script that holds the source.
RENDERINGS = frozenset(
    {"MathJax", "MathJax_Preview", "MathJax_Display", "MathJax_SVG", "MathJax_SVG_Display", "MathJax_CHTML"}
    | {"MJXc-display", "mjx-chtml", "MathJax_MathML"}
)
# Each of these holds one formula, often in several forms at once.
WRAPPERS = frozenset(
    {"katex", "katex-display", "mwe-math-element", "math-container", "math", "math-tex", "ztext-math", "arithmatex"}
    | {"tex", "latex", "wp-katex-eq", "katex-eq", "mathjax-tex", "math-inline", "math-display"}
)
FORMULA_CLASSES = RENDERINGS | WRAPPERS
SOURCE_ATTRIBUTES = ("data-latex", "data-tex", "data-math", "data-formula", "alttext")
DISPLAY_CLASS = re.compile(r"display|block", re.I)
DELIMITED = re.compile(r"\$\$(.+)\$\$|\\\[(.+)\\\]|\$([^$]+)\$|\\\(((?:(?!\\\)).)+)\\\)")
STYLE_WRAPPER = re.compile(r"\{\\(?:display|text)style (.*)\}")
COMMENT = re.compile(r"(?<!\\)%[^\n]{0,200}+\n")
IMAGE_CLASS = re.compile(r"(?:^|[\s_-])(?:(?:la)?tex|math|equation|formula|eqn)(?:$|[\s_-])|ql-img-|eeimg", re.I)
RENDERER = re.compile(
    r"(?:latex\.php\?latex=|[?&](?:tex|latex|formula|math|chl)=)(?P<parameter>[^&]+)"
    r"|(?:(?:mime|math)tex(?:\.cgi)?|\.(?:latex|image)|/latex|/tex\.cgi)\?(?P<query>.+)"
)
RENDERER_OPTIONS = re.compile(r"\\(?:dpi\{\d+\}|bg[_{]\w+\}?|inline|fn_\w+)\s*")
LOOKS_LIKE_TEX = re.compile(r"\\[a-zA-Z]{2,}\{|[_^]\{|^\$.+\$$")
BULLETIN_BOARD = re.compile(r"\[(i?tex|latex|math)\]((?:(?!\[/?\1\])[^\0]){1,4000}+)\[/\1\]", re.I)
BACKTICKS = re.compile(r"(?<!\\)`([^`\0]{1,1000}+)`")
LINE_BREAK = re.compile(r"<br ?/?>")
IMAGE_HINT = re.compile(r"tex|math|equation|formula|eqn|\.image\?")


def formula(source: str, display: bool) -> str:
    """A marked formula between dollars, whatever delimiters it came with."""
    latex = " ".join(LINE_BREAK.sub(" ", COMMENT.sub(" ", source)).split()).replace("\0", "")
    if match := DELIMITED.fullmatch(latex):
        latex, display = match[match.lastindex or 0].strip(), display or bool(match[1] or match[2])
    if match := STYLE_WRAPPER.fullmatch(latex):
        latex = match[1].strip()
    if not latex:
        return ""
    dollars = "$$" if display else "$"
    return mark(f"{dollars}{latex}{' ' * latex.endswith(chr(92))}{dollars}", Kind.FORMULA)


def mark_written_formulas(text: str, has_asciimath: bool) -> str:
    """Convert what is written in a text as [tex]…[/tex] or, on a page that typesets it, as AsciiMath."""
    parts = text.split(EDGE)
    for index in range(0, len(parts), 2):
        part = BULLETIN_BOARD.sub(lambda match: formula(match[2], False), parts[index])
        if has_asciimath and part == parts[index]:
            part = BACKTICKS.sub(lambda match: formula(asciimath_to_latex(match[1]), False), part)
        parts[index] = part
    return EDGE.join(parts)


def element_formula(node: LexborNode, attributes: Attributes) -> str | None:
    """The one formula in a candidate element: "" if it repeats another element, and None if it is no formula."""
    classes = attributes.get("class") or ""
    if not RENDERINGS.isdisjoint(classes.split()) and has_source_after(node):
        return ""
    display = bool(DISPLAY_CLASS.search(classes)) or attributes.get("display") in ("block", "true")
    for name in SOURCE_ATTRIBUTES:
        if source := attributes.get(name):
            return formula(source, display)
    if (node.tag or "").rpartition(":")[2] == "math":
        return mathml_formula(node, display)
    scripts, maths = node.css("script[type^='math/']"), node.css("math")
    if len(scripts) > 1 or len(maths) > 1 or node.css_first("p, li, table:not(:has(img))"):
        return None
    if scripts:
        return script_formula(scripts[0])
    if maths:
        return mathml_formula(maths[0], display)
    if markup := attributes.get("data-mathml"):
        return markup_formula(markup, display)
    if inner := node.css_first("[data-latex]"):
        return formula(inner.attributes["data-latex"] or "", display)
    text = " ".join(node.text().split())
    if DELIMITED.fullmatch(text) or (LOOKS_LIKE_TEX.search(text) and "$" not in text and "\\(" not in text):
        return formula(node.text(), display)
    if text and (node.tag == "d-math" or "katex-eq" in classes):
        return formula(text, display)
    return None


def has_source_after(node: LexborNode) -> bool:
    sibling = node.next
    for _ in range(4):
        if sibling is None or (sibling.text_content or "").strip():
            return False
        if sibling.tag == "script":
            return (sibling.attributes.get("type") or "").startswith("math/")
        if "MathJax_Preview" in (node.attributes.get("class") or "") and sibling.is_element_node:
            return not RENDERINGS.isdisjoint((sibling.attributes.get("class") or "").split())
        sibling = sibling.next
    return False


def script_formula(node: LexborNode) -> str:
    kind = node.attributes.get("type") or ""
    if not kind.startswith("math/"):
        return ""
    source = node.text().replace("% <![CDATA[", "").replace("%]]>", "")
    if kind.startswith("math/mml"):
        return markup_formula(source, "display" in kind)
    return formula(asciimath_to_latex(source) if "asciimath" in kind else source, "display" in kind)


def mathml_formula(node: LexborNode, display: bool) -> str:
    attributes = node.attributes
    annotation = node.css_first("annotation[encoding*='tex' i]:not([encoding^='text' i])")
    source = annotation.text() if annotation else attributes.get("alttext") or mathml_to_latex(node)
    return formula(source, display or attributes.get("display") == "block")


def markup_formula(markup: str, display: bool) -> str:
    """MathML held in a string, which the check on the page's nesting has not seen."""
    node = LexborHTMLParser(read_markup(markup.encode()).html).css_first("math")
    return mathml_formula(node, display) if node else ""


def image_formula(attributes: Attributes) -> str:
    alt, classes = attributes.get("alt") or "", attributes.get("class") or ""
    address = (attributes.get("src") or "")[:4000]
    if LOOKS_LIKE_TEX.search(alt):
        return formula(alt, "display" in classes)
    if not IMAGE_HINT.search(f"{classes} {address[:200]}"):
        return ""
    if match := RENDERER.search(address):
        source = unquote_plus(match["parameter"]) if match["parameter"] else unquote(match["query"])
        if match["parameter"] or "tex" in address[: match.start("query")] or "\\" in source:
            return formula(RENDERER_OPTIONS.sub("", source.replace("&space;", " ").replace("&plus;", "+")), False)
    if IMAGE_CLASS.search(classes) or (
        re.search(r"/(?:latex|_?math|equations?)/", address) and re.search(r"[\\=^]", alt)
    ):
        return formula(alt, "display" in classes)
    return ""
