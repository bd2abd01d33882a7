"""One pass over a parsed page, which cuts its text into blocks."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ...core.documents import Kind
from .blocks import BREAK, CODE_START, Block, Layout, as_code_line, paragraph_text
from .code import GUTTERS, LISTINGS, is_gutter, is_styled_as_code, listing_text, tidy
from .formulas import FORMULA_CLASSES, FORMULA_TAGS, Attributes, element_formula, image_formula, script_formula
from .limits import MAX_DEPTH
from .marks import mark
from .result import Unparseable
from .tables import Cell, read_span
from .tags import BLOCK_TAGS, CHROME_CLASSES, CHROME_ROLES, CHROME_TAGS, CONTROL_TAGS, SILENT_TAGS, UNSEEN_CLASSES

SPECIAL_TAGS = FORMULA_TAGS | CHROME_TAGS | {"pre", "xmp", "listing", "plaintext", "sup", "sub"}
SPECIAL_CLASSES = FORMULA_CLASSES | CHROME_CLASSES | UNSEEN_CLASSES | LISTINGS | GUTTERS
CODE_TAGS = frozenset({"code", "tt", "kbd", "samp"})
TABLE_TAGS = frozenset({"table", "tr", "td", "th"})
HIDDEN = re.compile(r"display:\s*none|visibility:\s*hidden")
SCRIPT_BASE = re.compile(r"(?:\d|\b[^\W\d]|\))\Z")
SCRIPT = re.compile(r"[-−+]?\d{1,3}|[^\W\d]|[a-z][-−+]\d")
SCHEMA_TYPE = re.compile(r'"@type": ?"(\w*(?:Article|Posting|Product|Page|List|Recipe|Service))"')
PERMALINKS = frozenset({"¶", "#", "§", "🔗", "\u200b"})


def read_layout(tree: LexborHTMLParser, alt_text: bool) -> Layout:
    walk = Walk(alt_text)
    layout = walk.layout
    if head := tree.head:
        layout.title = title.text() if (title := head.css_first("title")) else ""
        for meta in head.css("meta[name='description'], meta[property='og:description'], meta[property='og:type']"):
            attributes = meta.attributes
            if attributes.get("property") == "og:type":
                layout.page_type = attributes.get("content") or ""
            else:
                layout.description = attributes.get("content") or ""
        for script in head.css("script[type='application/ld+json']")[:5]:
            layout.page_type += " ".join(["", *dict.fromkeys(SCHEMA_TYPE.findall(script.text(), 0, 5000))])
    if body := tree.body:
        layout.page_type += f" {(body.attributes.get('class') or '')[:80]}"
        walk.visit(body, 0)
        walk.flush()
    return layout


class Walk:
    def __init__(self, alt_text: bool) -> None:
        self.alt_text = alt_text
        self.layout = Layout()
        self.pieces: list[str] = []
        self.inner: list[str] = []
        self.linked = self.images = self.controls = 0
        self.in_link = False
        self.rows: list[list[Cell]] = []
        self.code_lines: dict[int, str] = {}

    def visit(self, parent: LexborNode, depth: int) -> None:
        """The hot loop: ordinary elements are handled in line, and all others by a call."""
        if depth > MAX_DEPTH:
            raise Unparseable("too_deep")
        pieces, blocks = self.pieces, self.layout.blocks
        for node in parent.iter(include_text=True):
            tag = node.tag or ""
            if tag == "-text":
                text = node.text_content or ""
                if pieces or text.strip(" \t\n"):
                    pieces.append(text)
                    if self.in_link:
                        self.linked += len(text.strip())
                continue
            if tag in SILENT_TAGS:
                if tag in ("br", "img", "script", "hr"):
                    self.visit_leaf(node, tag)
                elif tag in CONTROL_TAGS:
                    self.controls += 1
                continue
            attributes = node.attributes
            classes = attributes.get("class") or ""
            role, style = attributes.get("role") or "", attributes.get("style")
            if (
                tag in SPECIAL_TAGS
                or (classes and not SPECIAL_CLASSES.isdisjoint(classes.split()))
                or role in CHROME_ROLES
                or (style and "white-space" in style)
            ) and self.visit_special(node, tag, attributes):
                continue
            is_block = tag in BLOCK_TAGS or (tag == "button" and not pieces)
            hidden = "hidden" in attributes or bool(style and HIDDEN.search(style))
            if is_block and pieces:
                self.flush()
            elif hidden and not is_block:
                continue
            first, start, was_in_link, rows = len(blocks), len(pieces), self.in_link, self.rows
            if tag == "a" and "href" in attributes:
                self.in_link = True
                role += " xjump" if (attributes["href"] or "#")[0] == "#" else ""
            elif tag == "table":
                self.rows = []
            elif tag == "tr":
                rows.append([])
            self.visit(node, depth + 1)
            if is_block and pieces:
                self.flush()
            self.in_link = was_in_link
            if tag in TABLE_TAGS:
                self.close_table_part(tag, attributes, first, rows)
            if len(blocks) == first and len(pieces) <= start:
                self.controls += tag == "a"
                continue
            label = f" x{tag} {classes} {attributes.get('id') or ''} {role} {attributes.get('itemprop') or ''}"
            if len(blocks) > first:
                if self.code_lines and len(blocks) - first > 1:
                    self.join_code_lines(first, tag)
                if hidden or attributes.get("aria-hidden") == "true":
                    label += " xhidden" if hidden else " xsilent"
                    for block in blocks[first:] if hidden else ():
                        block.hidden = True
                self.layout.enclose(first, label)
            elif tag in CODE_TAGS:
                pieces[start:] = [mark("".join(pieces[start:]), Kind.CODE)]
            elif tag == "a" and pieces[-1] in PERMALINKS and len(pieces) == start + 1:
                pieces.pop()
            else:
                self.inner.append(label)

    def flush(self) -> None:
        raw, blocks = "".join(self.pieces), self.layout.blocks
        if text := paragraph_text(raw):
            block = Block(text, self.linked, "".join(self.inner[:12]), images=self.images, controls=self.controls)
            self.images = self.controls = 0
            if text.startswith(CODE_START) and (line := as_code_line(raw)) is not None:
                self.code_lines[len(blocks)] = line
                if "\n" in line.strip():
                    block.text, block.kind = mark(tidy(line), Kind.CODE), Kind.CODE
            blocks.append(block)
        elif len(blocks) - 1 in self.code_lines:
            self.code_lines[len(blocks) - 1] += "\n"
        self.pieces.clear()
        self.inner.clear()
        self.linked = 0

    def visit_leaf(self, node: LexborNode, tag: str) -> None:
        pieces = self.pieces
        if tag == "br" and pieces:
            after_break = pieces[-1] == BREAK or (pieces[-2:-1] == [BREAK] and pieces[-1].isspace())
            if after_break and not (node.parent and node.parent.tag in CODE_TAGS):
                self.flush()
            else:
                pieces.append(BREAK)
        elif tag == "hr" and pieces:
            self.flush()
        elif tag == "script" and (text := script_formula(node)):
            pieces.append(text)
        elif tag == "img":
            attributes = node.attributes
            if text := image_formula(attributes):
                pieces.append(text)
                return
            self.images += 1
            if self.alt_text and (alt := attributes.get("alt")):
                pieces.append(f" {alt} ")

    def visit_special(self, node: LexborNode, tag: str, attributes: Attributes) -> bool:
        """Take in a formula, a listing or an element to pass over. False if it proves to be an ordinary one."""
        label = attributes.get("class") or ""
        classes = label.split()
        preformatted = tag in ("pre", "xmp", "listing", "plaintext") or not LISTINGS.isdisjoint(classes)
        if is_gutter(node, label) or (tag not in BLOCK_TAGS and not UNSEEN_CLASSES.isdisjoint(classes)):
            return not node.css_first("math")
        if preformatted or (tag == "div" and is_styled_as_code(attributes.get("style") or "")):
            self.flush()
            if (code := listing_text(node)).strip("0123456789 \n") or code.count("\n") < 2 and code:
                self.layout.blocks.append(Block(mark(code, Kind.CODE), label=f" xpre {label}", kind=Kind.CODE))
            return True
        if tag in FORMULA_TAGS or not FORMULA_CLASSES.isdisjoint(classes):
            if text := element_formula(node, attributes):
                self.pieces += [BREAK, text, BREAK] if tag in BLOCK_TAGS else [text]
            return text is not None
        if tag in ("sup", "sub"):
            text = node.text()
            if (
                self.pieces
                and SCRIPT.fullmatch(text)
                and SCRIPT_BASE.search(self.pieces[-1][-2:])
                and not node.css("a")
            ):
                self.pieces.append("^" if tag == "sup" else "_")
            return False
        if tag in CHROME_TAGS or attributes.get("role") in CHROME_ROLES or not CHROME_CLASSES.isdisjoint(classes):
            # An unclosed menu swallows the rest of the page.
            if node.css_first("h1, main, article, pre, [role='main']") is None and not holds_prose(node):
                if self.pieces and tag in BLOCK_TAGS:
                    self.flush()
                return True
        return False

    def close_table_part(self, tag: str, attributes: Attributes, first: int, rows: list[list[Cell]]) -> None:
        if tag == "table":
            self.layout.merge_table(self.rows)
            self.rows = rows
            self.forget_code_lines(first)
        elif tag != "tr" and rows:
            spans = read_span(attributes.get("colspan")), read_span(attributes.get("rowspan"))
            rows[-1].append(Cell(first, len(self.layout.blocks), tag == "th", *spans))

    def join_code_lines(self, first: int, tag: str) -> None:
        """A <div> whose every line is in <code> is a listing."""
        indices = range(first, len(self.layout.blocks))
        if tag in ("div", "code") and all(index in self.code_lines for index in indices):
            self.layout.merge_code_lines(first, [self.code_lines[index] for index in indices])
            self.forget_code_lines(first)

    def forget_code_lines(self, first: int) -> None:
        while self.code_lines and next(reversed(self.code_lines)) >= first:
            self.code_lines.popitem()


def holds_prose(node: LexborNode) -> bool:
    return sum(len(paragraph.text()) > 300 for paragraph in node.css("p")[:50]) >= 3
