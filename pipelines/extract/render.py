"""Parse the markup that was kept, and write it as plain text."""

import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from ...core.documents import Kind
from .code import GUTTERS, LISTINGS, is_gutter, is_listing, listing_text
from .formulas import FORMULA_CLASSES, FORMULA_TAGS, Attributes, element_formula, image_formula, script_formula
from .marks import mark, resolve
from .markup import MAX_DEPTH
from .result import Extracted, Unparseable
from .tables import Cell, read_span
from .tags import BLOCK_TAGS, CODE_TAGS, LISTING_TAGS, UNREAD_TAGS, names
from .writer import BREAK, Writer

LEAF_TAGS = UNREAD_TAGS | names("br hr img")
TABLE_TAGS = names("table tr td th")
UNSEEN_CLASSES = names("sr-only visually-hidden visuallyhidden screen-reader-text mw-editsection headerlink d-none")
SPECIAL_TAGS = FORMULA_TAGS | LISTING_TAGS | {"sup", "sub"}
SPECIAL_CLASSES = FORMULA_CLASSES | UNSEEN_CLASSES | LISTINGS | GUTTERS
HIDDEN = re.compile(r"display:\s*none|visibility:\s*hidden")
SCRIPT_BASE = re.compile(r"(?:\d|\b[^\W\d]|\))\Z")
SCRIPT = re.compile(r"[-−+]?\d{1,3}|[^\W\d]|[a-z][-−+]\d")
PERMALINKS = names("¶ # § 🔗")
# A special element is searched before it is entered. Doing so at every level would be quadratic.
MAX_NESTED_SEARCHES = 6


def render(html: bytes, alt_text: bool, has_asciimath: bool) -> Extracted:
    body = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS).body
    walk = Walk(alt_text, has_asciimath)
    walk.visit(body.first_child if body else None, 0, 0)
    walk.flush()
    return resolve("\n".join(walk.blocks))


class Walk(Writer):
    def __init__(self, alt_text: bool, has_asciimath: bool) -> None:
        super().__init__(has_asciimath)
        self.alt_text = alt_text
        self.in_code = False
        self.tables: list[list[list[Cell]]] = []
        """The rows of each open table."""
        self.innermost_table = 0

    def visit(self, following: LexborNode | None, depth: int, searches: int) -> None:
        """Visit a node and its later siblings. This is the hot loop, so ordinary elements are handled in line."""
        if depth > MAX_DEPTH:
            raise Unparseable("too_deep")
        pieces, blocks = self.pieces, self.blocks
        while (node := following) is not None:
            following = node.next
            if (text := node.text_content) is not None:
                if pieces or not text.isspace() or "\xa0" in text:
                    pieces.append(text)
                continue
            tag = node.tag or ""
            if tag in LEAF_TAGS:
                self.visit_leaf(node, tag)
                continue
            is_block, attributes = tag in BLOCK_TAGS, node.attributes
            classes, style = attributes.get("class"), attributes.get("style")
            is_special = tag in SPECIAL_TAGS or bool(classes and not SPECIAL_CLASSES.isdisjoint(classes.split()))
            is_special = is_special or bool(style and "white-space" in style and is_listing(tag, [], style))
            if is_special and searches < MAX_NESTED_SEARCHES and self.visit_special(node, tag, attributes):
                continue
            if not is_block and ("hidden" in attributes or (style and HIDDEN.search(style))):
                continue
            if is_block and pieces:
                self.flush()
            first, start = len(blocks), len(pieces)
            opens_code = tag in CODE_TAGS and not self.in_code
            if opens_code:
                self.in_code = True
            elif tag in TABLE_TAGS:
                self.open_table_part(tag)
            self.visit(node.first_child, depth + 1, searches + is_special)
            if is_block and pieces:
                self.flush()
            if opens_code:
                self.in_code = False
                if len(blocks) == first and len(pieces) > start:
                    pieces[start:] = [mark("".join(pieces[start:]), Kind.CODE)]
            elif tag in TABLE_TAGS:
                self.close_table_part(tag, attributes, first)
            elif tag == "a" and len(pieces) > start and pieces[-1] in PERMALINKS and attributes.get("href") == "#":
                pieces.pop()
            if self.code_lines and len(blocks) > first + 1 and tag in ("div", "code"):
                self.join_code_lines(first)

    def open_table_part(self, tag: str) -> None:
        if tag == "table":
            self.tables.append([])
            self.innermost_table = len(self.tables)
        elif tag == "tr" and self.tables:
            self.tables[-1].append([])

    def close_table_part(self, tag: str, attributes: Attributes, first: int) -> None:
        if tag == "table":
            holds_no_table, rows = self.innermost_table == len(self.tables), self.tables.pop()
            if holds_no_table:
                self.join_table(rows)
        elif tag != "tr" and self.tables and self.tables[-1]:
            spans = read_span(attributes.get("colspan")), read_span(attributes.get("rowspan"))
            self.tables[-1][-1].append(Cell(first, len(self.blocks), tag == "th", *spans))

    def visit_leaf(self, node: LexborNode, tag: str) -> None:
        if tag == "hr" and self.pieces:
            self.flush()
        elif tag == "br" and self.pieces:
            self.pieces.append(BREAK)
        elif tag == "script" and (text := script_formula(node)):
            self.pieces.append(text)
        elif tag == "img":
            attributes = node.attributes
            if text := image_formula(attributes):
                self.pieces.append(text)
            elif self.alt_text and (alt := attributes.get("alt")):
                self.pieces.append(f" {alt} ")

    def visit_special(self, node: LexborNode, tag: str, attributes: Attributes) -> bool:
        """Take in a formula, a listing or an element to pass over. False if it proves to be an ordinary one."""
        label = attributes.get("class") or ""
        classes = label.split()
        if is_gutter(node, label):
            return True
        if is_listing(tag, classes, attributes.get("style") or ""):
            self.add_listing(listing_text(node), in_table=bool(self.tables))
            return True
        if tag in FORMULA_TAGS or not FORMULA_CLASSES.isdisjoint(classes):
            if text := element_formula(node, attributes):
                self.pieces += [BREAK, text, BREAK] if tag in BLOCK_TAGS else [text]
            return text is not None
        if tag not in BLOCK_TAGS and not UNSEEN_CLASSES.isdisjoint(classes):
            return node.css_first("math, p") is None
        follows_symbol = tag in ("sup", "sub") and self.pieces and SCRIPT_BASE.search(self.pieces[-1][-2:])
        if follows_symbol and SCRIPT.fullmatch(node.text()) and node.css_first("a") is None:
            self.pieces.append("^" if tag == "sup" else "_")
        return False
