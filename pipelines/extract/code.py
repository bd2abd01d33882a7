"""The text of a code listing, with its indentation and without its line numbers."""

import re

from selectolax.lexbor import LexborNode

from .tags import LISTING_TAGS

LINE_TAGS = frozenset({"div", "p", "li", "tr", "pre", "h1", "h2", "h3", "h4"})
SILENT_TAGS = frozenset({"script", "style", "button", "svg", "select", "template"})
GUTTERS = frozenset(
    {"gutter", "linenos", "lineno", "linenodiv", "line-numbers-rows", "pre-numbering", "hljs-ln-numbers", "blob-num"}
    | {"rouge-gutter", "crayon-nums", "CodeMirror-gutter-wrapper", "CodeMirror-linenumber", "cm-gutters", "lnt"}
    | {"react-syntax-highlighter-line-number", "linenumber"}
)
# Highlighters and editors that lay out a listing without <pre>, or with one for each line.
LISTINGS = frozenset(
    {"syntaxhighlighter", "CodeMirror-code", "cm-content", "crayon-pre", "js-file-line-container", "view-lines"}
    | {"dp-highlighter", "ace_text-layer", "codecolorer", "hljs-ln"}
)
MAX_LISTING_DEPTH = 16
PREFORMATTED = re.compile(r"white-space:\s*pre(?!-line)")
MONOSPACE = re.compile(r"font-family:[^;]{0,200}(?:monospace|courier|consolas|menlo)", re.I)


def listing_text(node: LexborNode) -> str:
    pieces: list[str] = []
    collect(node, pieces, node.tag != "div" and node.tag != "table", 0)
    return tidy("".join(pieces))


def tidy(code: str) -> str:
    lines = code.replace("\xa0", " ").replace("\u200b", "").replace("\x1c", "\n").split("\n")
    return "\n".join([line.rstrip() for line in lines]).strip("\n")


def collect(node: LexborNode, pieces: list[str], preformatted: bool, depth: int) -> None:
    if depth > MAX_LISTING_DEPTH:
        pieces.append(node.text())
        return
    for child in node.iter(include_text=True):
        tag = child.tag
        if tag == "-text":
            text = child.text_content or ""
            if text and (preformatted or "\n" not in text or text.strip(" \t\n")):
                pieces.append(text)
        elif tag == "br":
            pieces.append("\n")
        elif tag not in SILENT_TAGS and child.first_child is not None:
            classes = child.attrs.get("class")
            if classes and is_gutter(child, classes):
                continue
            if tag in LINE_TAGS and pieces and not pieces[-1].endswith("\n"):
                pieces.append("\n")
            collect(child, pieces, preformatted or tag == "pre", depth + 1)
            if tag in LINE_TAGS and pieces and not pieces[-1].endswith("\n") and not starts_new_line(child.next):
                pieces.append("\n")


def starts_new_line(node: LexborNode | None) -> bool:
    return (
        node is not None
        and (node.text_content or "").startswith("\n")
        and bool(node.parent and node.parent.tag in ("pre", "code"))
    )


def is_gutter(node: LexborNode, classes: str) -> bool:
    if GUTTERS.isdisjoint(classes.split()) and classes not in ("ln", "line-number"):
        return False
    return not node.text().strip("0123456789 \t\n\xa0.:")


def is_listing(tag: str, classes: list[str], style: str) -> bool:
    if tag in LISTING_TAGS or not LISTINGS.isdisjoint(classes):
        return True
    return (
        style != ""
        and tag in ("div", "code")
        and bool(PREFORMATTED.search(style) and (tag == "code" or MONOSPACE.search(style)))
    )
