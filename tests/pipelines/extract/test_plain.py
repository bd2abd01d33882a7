import gzip
import inspect
import json
import textwrap

import pytest

from herder.core.documents import Kind, Span
from herder.pipelines.extract import find_spans

BEFORE, AFTER = (
    "Voilà: here is what we use in all of the examples below.",
    "And that is all that one has to know about it.",
)


def found(text, name=""):
    return [(span.kind.name, text.encode()[span.start : span.end].decode()) for span in find_spans(text, name)]


@pytest.mark.parametrize(
    ("kind", "block"),
    [
        ("CODE", "```sh\necho $a_1 | wc $b\n\nls\n```"),
        ("CODE", "~~~\nplain words\n~~~"),
        ("CODE", "    for x in xs:\n\n        print(x)"),
        ("CODE", "    pip install herder"),
        ("CODE", "int main() {\n  return 0;\n}"),
        ("FORMULA", "$$\na = b\nc = d\n$$"),
        ("FORMULA", "\\begin{align}\nx &= 1\n\\end{align}"),
        ("FORMULA", r"\[ |x| \le 1 \]"),
        ("TABLE", "| a | b |\n| --- | --- |\n| $1 | 2$ |"),
        ("TABLE", "name | age\n--- | ---\nAnn | 3"),
        ("TABLE", "name\tage\nAnn\t3\nBob\t4"),
    ],
)
def test_a_block_between_paragraphs_is_one_span(kind, block):
    assert found(f"{BEFORE}\n\n{block}\n\n{AFTER}") == [(kind, block)]


def test_spans_within_a_line_are_in_order():
    text = r"Soit $x$ où `f(x)` vaut \(a+b\), donc $2^n - 1$ et $a < b$."
    assert [part for _, part in found(text)] == ["$x$", "`f(x)`", r"\(a+b\)", "$2^n - 1$", "$a < b$"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "It costs $5 and $6, or $5-$6, or US$7/$8, or 5$ and 6$.",
        "Rated $$ for price, where the others are $$$ or more.",
        "Set $HOME and $PATH, or $A/$B.",
        "Home | News | Shop",
        "``Well,'' he said, ``that is that.''",
        "1.\tThe first point\n2.\tThe second point",
        "He wrote:\n\n    The day is done, and the darkness\n    Falls from the wings of Night;",
        "\tAn indented paragraph of a book, which goes on.\n\tAnd another one of them, which also goes on.",
    ],
)
def test_prose_has_no_spans(text):
    assert found(text) == []


def test_a_source_file_is_known_by_its_name_but_a_web_address_is_not():
    assert find_spans("é", "src/a.py") == find_spans("ab", "Makefile") == [Span(0, 2, Kind.CODE)]
    assert find_spans("é", "notes.txt") == find_spans("é", "https://example.org/index.php") == []


@pytest.mark.parametrize("module", [gzip, textwrap, json.decoder, inspect])
def test_a_source_file_is_known_by_its_looks(module):
    source = inspect.getsource(module)
    assert found(source) == [("CODE", source)]


def test_books_and_web_prose_are_left_almost_untouched(shared):
    with gzip.open(shared / "data/text/c4.json.gz", "rt") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    for file in (shared / "data/text/books").iterdir():
        data = file.read_bytes()
        texts.append((gzip.decompress(data) if file.suffix == ".gz" else data)[:200_000].decode(errors="replace"))
    covered = sum(span.end - span.start for text in texts for span in find_spans(text))
    assert covered < 0.002 * sum(map(len, texts))
