import html
import re
from itertools import pairwise

import numpy as np
from selectolax.lexbor import LexborHTMLParser

from herder.core.documents import Kind
from herder.core.recipe.reading import Extraction
from herder.pipelines.extract import extract_page, find_spans
from herder.pipelines.extract.cutting import cut
from herder.pipelines.extract.outline import outline_page
from herder.pipelines.extract.page import decoded_markup
from herder.pipelines.extract.render import render

WORDS = ["river", "rose", "Über", "ночь", "河水", "it's", "a<b", "x>y", "R&D", "&amp;", '"so"', "</p>", "😀", "3.5%"]
UNSEEN = [
    "<!-- <p>unseen</p> -->",
    "<script>if(a<b)write('<p>unseen</p>')</script>",
    "<style>p>a{content:'unseen'}</style>",
    '<span style="display:none">unseen</span>',
    "<img src=a.png alt='unseen > a'>",
]
TAGS = "p div span b a ul li h2 br table tr td pre code blockquote section dl dd hr script style"
ATTRIBUTES = ["", "", " id=a1", ' title="a > b"', " data-x='<p>\"'", "\n lang = 'en' ", " onclick=\"f('</div>')\""]


def whole_text(page):
    """All but the learned choice of blocks, which no rule can predict."""
    outline = outline_page(decoded_markup(page, None))
    return render(cut(outline, np.ones(len(outline.run), bool)), False, False)


def check_spans(text, spans):
    assert all(before.end <= after.start for before, after in pairwise(spans))
    assert all(span.end <= len(text.encode()) and text.encode()[span.start : span.end].decode() for span in spans)


class Author:
    """Writes blocks as markup in any of HTML's spellings, and notes the text and spans that a reader would see."""

    def __init__(self, chance):
        self.chance, self.lines, self.spans = chance, [], []

    def element(self, tag, content, may_stay_open=False):
        name, choose = self.chance.choice([tag, tag.upper()]), self.chance.choice
        return f"<{name}{choose(ATTRIBUTES)}>{content}" + choose([f"</{name}>", f"</{tag} >", *[""] * may_stay_open])

    def phrase(self):
        """Its text, and its markup."""
        words, markup, choose = self.chance.choices(WORDS, k=self.chance.randint(1, 9)), [], self.chance.choice
        for word in words:
            spelt = choose([html.escape(word), "".join(choose(["&#{};", "&#x{:x};"]).format(ord(c)) for c in word)])
            for tag in self.chance.sample(["b", "em", "span", "font"], choose([0, 0, 1, 2])):
                spelt = self.element(tag, spelt)
            markup.append(spelt + choose([*UNSEEN, *[""] * 20]) + choose([" ", "  ", "\n", "\r\n\t"]))
        return " ".join(words), "".join(markup)

    def line(self, tag, may_stay_open=False):
        text, markup = self.phrase()
        self.lines.append(text)
        return self.element(tag, markup, may_stay_open)

    def listing(self):
        lines = [
            " " * 4 * (n and self.chance.randrange(3)) + self.phrase()[0] for n in range(self.chance.randint(1, 4))
        ]
        self.spanned(Kind.CODE, lines)
        return self.element("pre", self.chance.choice(["\n", "\r\n", "<br>"]).join(map(html.escape, lines)))

    def table(self):
        width, height = self.chance.randint(2, 4), self.chance.randint(2, 4)
        rows = [[self.phrase() for _ in range(width)] for _ in range(height)]
        self.spanned(Kind.TABLE, ["\t".join(text for text, _ in row) for row in rows])
        cells = ("".join(self.element("td" if n else "th", own, True) for _, own in row) for n, row in enumerate(rows))
        return self.element("table", "".join(self.element("tr", row, True) for row in cells))

    def spanned(self, kind, lines):
        self.lines += lines
        self.spans.append((kind, "\n".join(lines)))

    def blocks(self, depth):
        kinds = [
            lambda: self.line(self.chance.choice(["p", "h2", "blockquote", "div"])),
            lambda: self.element("ul", "".join(self.line("li", True) for _ in range(self.chance.randint(1, 3)))),
            self.listing,
            self.table,
            lambda: self.element(self.chance.choice(["div", "section"]), self.blocks(depth - 1)),
        ]
        chosen = self.chance.choices(kinds, [5, 1, 1, 1, depth], k=self.chance.randint(1, 4))
        return self.chance.choice(["", "\n"]).join(write() for write in chosen)


def test_any_spelling_of_a_page_gives_the_text_and_spans_that_its_author_wrote(examples):
    for chance in examples(150):
        author = Author(chance)
        page = f"<html><body><article>{author.blocks(2)}</article>".encode(chance.choice(["utf-8", "utf-8", "utf-16"]))
        text, spans = whole_text(page)
        assert text.split("\n") == author.lines
        assert [(span.kind, text.encode()[span.start : span.end].decode()) for span in spans] == author.spans
        chosen, remaining = extract_page(page, None, Extraction()).text, iter(text.split())
        assert all(word in remaining for word in chosen.split())


def test_tag_soup_keeps_the_words_that_an_html5_parser_finds(examples):
    pieces = [
        *(form.format(name) for name in TAGS.split() for form in ("<{}>", "<{} x='>'>", "</{}>")),
        "<!--",
        "-->",
        "<",
    ]
    for chance in examples(300):
        page = "<body>" + "".join(f"{piece} w{n}w " for n, piece in enumerate(chance.choices(pieces, k=25)))
        tree = LexborHTMLParser(page)
        tree.strip_tags(["script", "style"])
        text, spans = whole_text(page.encode())
        assert sorted(re.findall(r"w\d+w", text)) == sorted(re.findall(r"w\d+w", tree.body.text()))
        check_spans(text, spans)


def test_a_damaged_page_gives_clean_text_with_spans_inside_it(examples):
    marks = ["$$", "\\(", "\\)", "```\n", "<math><mi>", "<mfrac>", "<script type=math/tex>", "<sup>2", "<td colspan=3>"]
    marks += [
        "<svg>",
        "<code>",
        "<textarea>",
        "<![CDATA[",
        "&#0;",
        "&#1;",
        "&#xE000;",
        "\0",
        "\x01",
        "\ufdd0",
        "'",
        '"',
    ]
    for chance in examples(200):
        page = bytearray(Author(chance).blocks(2).encode())
        for _ in range(chance.randint(1, 8)):
            start = chance.randint(0, len(page))
            page[start : start + chance.choice([0, 1, 30])] = chance.choice([*map(str.encode, marks), b"\xff", b""])
        for text, spans in (extract_page(bytes(page), "utf-8", Extraction()), whole_text(bytes(page))):
            assert "\0" not in text and "\r" not in text
            check_spans(text, spans)
        check_spans(plain := page.decode(errors="replace"), find_spans(plain))
