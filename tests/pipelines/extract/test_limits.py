from random import Random

import pytest
from selectolax.lexbor import LexborHTMLParser

from herder.core.recipe.reading import Extraction
from herder.pipelines.extract import MAX_PAGE_BYTES, Unparseable, extract_page
from herder.pipelines.extract.markup import read_markup

REFUSED = {
    "50 MB": (lambda: "<p>" + "a " * 25_000_000, "oversized"),
    "many tags": (lambda: "<p>a</p>" * (MAX_PAGE_BYTES // 8), "oversized"),
    "many tag names": (lambda: "".join(f"<t{n}></t{n}>" for n in range(20_000)), "oversized"),
    "nested blocks": (lambda: "<div>" * 100_000, "too_deep"),
    "nested inline": (lambda: "<b>" * 100_000 + "a" + "</b>" * 100_000, "too_deep"),
    "nested tables": (lambda: "<table><tr><td>" * 30_000, "too_deep"),
    "nested lists": (lambda: "<ul><li>" * 30_000, "too_deep"),
    "end tags that close nothing": (lambda: "<span><div></span>" * 30_000, "too_deep"),
    "slashes that close nothing": (lambda: "<div/>" * 30_000, "too_deep"),
    "formatting that is reopened": (lambda: "".join(f"<p><b id={n}>a</p>" for n in range(5000)), "too_deep"),
    "nested in a formula": (lambda: "<script type=math/mml>" + "<div>" * 3000 + "</script>", "too_deep"),
}
SENTENCE = "This line of text is one of many that are just like it."


@pytest.mark.parametrize(("make", "reason"), REFUSED.values(), ids=REFUSED)
def test_a_page_that_would_sink_the_parser_is_refused(make, reason):
    with pytest.raises(Unparseable) as caught:
        extract_page(make().encode(), None, Extraction())
    assert caught.value.reason == reason


@pytest.mark.parametrize(
    "line", ["<p>{}", "<p><font size=2>{}", "<li><p>{}", "<dt>{}<dd>", "<tr><th>{}<td>", "<p>{}<svg><path/></svg>"]
)
def test_end_tags_that_may_be_left_out_are_not_depth(line):
    page = "<table>" * line.startswith("<tr>") + line.format(SENTENCE) * 600
    markup = read_markup(page.encode())
    assert LexborHTMLParser(markup.html).text().count(SENTENCE) == 600


def test_a_tag_with_endless_attributes_reaches_the_parser_without_them():
    page = "<p " + " ".join(f"a{n}=1 id={n}" for n in range(100_000)) + f">{SENTENCE}"
    assert len(read_markup(page.encode()).html) < 300
    assert extract_page(page.encode(), None, Extraction()).text == SENTENCE


PARTS = (
    "<p>|</p>|<div>|</div>|<b>|</b>|<br>|<pre>|</pre>|<code>|</code>|<li>|<h1>|<a href='#>'>|</a>|-->|<!x>|<?|>|<!--|"
    '<script>|</script>|<style>|</style>|<span class="a" x=y>|</span>|&amp;|&nbsp;|word|é|語|=|"|\'|/|1 < 2'
)
HAZARDS = (
    "<table>|<tr>|<td>|</table>|<math>|</math>|<mi>|<svg>|<nav>|<sup>|<title>|<select>|<body>|<frameset>|$|$$|<|"
    "\0|\x1c|\x01| |\n|[tex]|[/tex]|<span class=katex>|<img class=tex alt=x>|<i hidden>"
)


def test_slimming_leaves_the_text_that_the_parser_finds():
    def visible(html):
        tree = LexborHTMLParser(html)
        tree.strip_tags(["script", "style"])
        return "".join(tree.body.text().split())

    random = Random(0)
    for _ in range(2000):
        page = "".join(random.choices(PARTS.split("|"), k=20)).encode()
        assert visible(read_markup(page).html) == visible(page), page


def test_tag_soup_gives_well_formed_text_and_spans():
    random = Random(1)
    for _ in range(1500):
        page = "".join(random.choices(f"{PARTS}|{HAZARDS}".split("|"), k=random.randint(1, 40))).encode()
        text, spans = extract_page(page, None, Extraction(alt_text=True))
        edges = [0, *(edge for span in spans for edge in span[:2]), len(text.encode())]
        assert edges == sorted(edges) and "\0" not in text and "\x1c" not in text, page
