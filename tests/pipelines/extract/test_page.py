import gzip
import subprocess
import sys
from itertools import pairwise

import pytest

from herder.core.documents import Kind
from herder.core.errors import UserError
from herder.core.recipe.reading import Extraction
from herder.pipelines.extract import baselines, extract_page, fingerprint

STORIES = {
    "utf-8": ["The river rose in the night, and by morning the lower fields were under water.", "Nobody was hurt."],
    "cp1252": [
        "Über Nacht stieg der Fluss, und am Morgen standen die Äcker unter Wasser.",
        "Größere Schäden gab es nicht.",
    ],
    "cp1251": ["За ночь река поднялась, и к утру нижние поля оказались под водой.", "Никто из жителей не пострадал."],
    "cp1256": ["ارتفع النهر في الليل، وفي الصباح كانت الحقول المنخفضة تحت الماء.", "لم يصب أحد من السكان بأذى."],
    "gbk": ["河水在夜里上涨，到了早晨，低处的田地已经被水淹没了。", "村里没有人受伤，大家都很平安。"],
    "shift_jis": ["川は夜のうちに増水し、朝には低い畑が水に浸かっていました。", "けがをした人はいませんでした。"],
    "euc-kr": ["밤사이 강물이 불어나 아침에는 낮은 밭이 모두 물에 잠겼습니다.", "다친 사람은 아무도 없었습니다."],
    "tis-620": ["แม่น้ำเอ่อขึ้นในตอนกลางคืน และพอถึงเช้าทุ่งนาที่อยู่ต่ำก็จมอยู่ใต้น้ำ", "ไม่มีผู้ใดได้รับบาดเจ็บจากเหตุการณ์นี้"],
}
MENU = "<ul><li><a href='/'>Home</a><li><a href='/news'>News</a><li><a href='/shop'>Shop</a></ul>"
LAYOUTS = {
    "bare": "{}",
    "article": f"<nav>{MENU}</nav><article>{{}}</article><footer>Terms of use</footer>",
    "body": f"<nav>{MENU}</nav>{{}}<footer>Terms of use</footer>",
    "divs": f"<div>{MENU}</div><div>{{}}</div><div class=footer>Copyright 2020 Example. All rights reserved.</div>",
}


def text_of(html, charset=None, **settings):
    return extract_page(html.encode() if isinstance(html, str) else html, charset, Extraction(**settings)).text


def paragraphs(story):
    return "".join(f"<p>{line}</p>" for line in story)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("story", STORIES.values(), ids=STORIES)
def test_a_plain_page_gives_its_paragraphs_in_any_script(story, layout):
    assert text_of(layout.format(paragraphs(story))) == "\n".join(story)


def test_headings_and_lists_have_no_markers():
    story = STORIES["utf-8"]
    losses = "<h2>Losses <a href='#x'>¶</a></h2><ul><li>Two <b>barns</b><li>A bridge</ul>"
    page = f"<article><h1>Flood</h1>{paragraphs(story)}{losses}"
    assert text_of(page).split("\n") == ["Flood", *story, "Losses", "Two barns", "A bridge"]


@pytest.mark.parametrize("page", ["", "  ", "<html><body></body></html>", f"<nav>{MENU}</nav>", "<script>a<b</script>"])
def test_a_page_with_no_content_gives_no_text(page):
    assert text_of(page) == ""


def test_what_a_reader_does_not_see_is_left_out(article):
    markup = (
        "<p>One<!-- <p>comment</p> --> two<script><!-- write('<script>x</script>') --></script> three &amp; 1 < 2"
        '<span style="display:none">hidden</span><span class=sr-only>spoken</span><style>p {}</style>\0'
        "<script>if(a<b)c<d</script> four.<script/></p>"
    )
    assert article(markup)[0] == "One two three & 1 < 2 four."


def test_an_unclosed_menu_does_not_take_the_article_with_it():
    story = STORIES["utf-8"]
    assert text_of(f"<nav>{MENU}<article>{paragraphs(story)}</article>") == "\n".join(story)


@pytest.mark.parametrize("source", ["header", "page", "detection"])
@pytest.mark.parametrize("encoding", STORIES)
def test_the_charset_comes_from_the_header_the_page_or_detection(encoding, source):
    story = STORIES[encoding]
    head = f'<meta http-equiv="Content-Type" content="text/html; charset={encoding}">' if source == "page" else ""
    assert text_of((head + paragraphs(story)).encode(encoding), encoding if source == "header" else None) == "\n".join(
        story
    )


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("utf-16", None), ("utf-8-sig", "gbk"), ("utf-8", "iso-8859-1"), ("utf-8", "no such"), ("iso-2022-jp",) * 2],
)
def test_marks_escapes_and_wrong_labels_are_handled(encoding, label):
    story = STORIES["shift_jis"]
    assert text_of(paragraphs(story).encode(encoding), label) == "\n".join(story)


def test_a_stray_byte_does_not_change_the_encoding():
    line = STORIES["cp1251"][0]
    assert text_of(b"<p>" + line.encode() + b"\xff&#xD800;</p>", "utf-8") == line + "\ufffd\ufffd"


@pytest.mark.parametrize("name", ["trafilatura", "resiliparse"])
def test_another_extractor_can_be_chosen(name):
    module = pytest.importorskip(name)
    line = STORIES["cp1251"][0]
    assert line in text_of(LAYOUTS["article"].format(paragraphs([line])).encode("cp1251"), "cp1251", extractor=name)
    assert module.__name__ in fingerprint(Extraction(extractor=name)) != fingerprint(Extraction())


def test_a_missing_extra_says_what_to_install(monkeypatch):
    baselines.load.cache_clear()
    monkeypatch.setitem(sys.modules, "trafilatura", None)
    with pytest.raises(UserError, match=r"pip install '\.\[trafilatura\]'"):
        text_of("<p>Text</p>", extractor="trafilatura")


def test_extraction_loads_no_training_library():
    script = (
        "import sys; from herder.pipelines.extract import extract_page;"
        "from herder.core.recipe.reading import Extraction;"
        "extract_page(b'<p>Text', None, Extraction()); print({'torch', 'pandas', 'trafilatura'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_real_pages_of_maths_code_and_tables_have_such_spans(shared):
    kinds = {"math": Kind.FORMULA, "code": Kind.CODE, "table": Kind.TABLE}
    files = sorted((shared / "data/pages/math-code").glob("*.html.gz"))
    assert files
    for file in files:
        text, spans = extract_page(gzip.decompress(file.read_bytes()), None, Extraction())
        assert text and "\0" not in text, file.name
        assert all(before.end <= after.start for before, after in pairwise(spans)), file.name
        assert all(text.encode()[span.start : span.end].decode() for span in spans), file.name
        if kind := kinds.get(file.name.split("_")[0]):
            assert kind in {span.kind for span in spans}, file.name
