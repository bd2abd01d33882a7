"""A page's bytes, as UTF-8."""

import codecs
import re

import webencodings

MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
DECLARATION = re.compile(rb"""<(?:meta\s[^<>]{0,300}?charset|\?xml\s[^<>]{0,60}?encoding)\s*=["'\s]*([\w:-]+)""", re.I)
DECLARATION_BYTES = 2**16
SAMPLE_BYTES = 2**15
NON_ASCII_TEXT = re.compile(rb"[^<>\x80-\xff]{0,40}[\x80-\xff][^<>]{0,400}")
FIRST_NON_ASCII = re.compile(rb"[\x80-\xff]")
# Browsers read these labels as wider encodings than Python's codecs of the same name.
SUPERSETS = {"gbk": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949", "big5": "big5hkscs"}
DETECTABLE = [
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "koi8_r", "iso8859_2"),
    *("gb18030", "big5", "cp932", "euc_jp", "cp949"),
]


def to_utf8(html: bytes, charset: str | None) -> bytes:
    """Decode by the byte-order mark, the header, the page's declaration, or else detection."""
    for mark, name in MARKS.items():
        if html.startswith(mark):
            return recode(html[len(mark) :], name)
    header = codec_for(charset)
    if header and header.startswith("utf-16") and b"\0" in html[:1024]:
        return recode(html, header)
    # Legacy text is almost never valid UTF-8 by chance, while wrong labels are common. Escapes mean ISO-2022.
    if b"\x1b" not in html and is_utf8(html):
        return html
    match = DECLARATION.search(html, 0, DECLARATION_BYTES)
    for declared in (header, codec_for(match[1].decode()) if match else None):
        if declared and not declared.startswith("utf-"):
            return recode(html, declared)
    return recode(html, "utf-8" if is_mostly_utf8(html) else detect(html))


def may_be_utf8(html: bytes) -> bool:
    """False if there are signs of an encoding whose bytes can pass for UTF-8, or of a mark to remove."""
    return not (html.startswith(tuple(MARKS)) or b"\0" in html[:1024] or b"\x1b" in html)


def codec_for(label: str | None) -> str | None:
    encoding = webencodings.lookup(label.strip("\"' ")) if label and label.isascii() else None
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return None
    return SUPERSETS.get(encoding.name, encoding.codec_info.name)


def recode(html: bytes, codec: str) -> bytes:
    return html.decode(codec, "replace").encode("utf-8", "replace")


def is_utf8(html: bytes) -> bool:
    try:
        html.decode()
    except UnicodeDecodeError:
        return False
    return True


def is_mostly_utf8(html: bytes) -> bool:
    """True of UTF-8 with a few stray bytes, or cut off within a character."""
    text, _ = codecs.utf_8_decode(html, "replace", False)
    damaged = text.count("\ufffd")
    return len(text) - len(text.encode("ascii", "ignore")) >= 2 * damaged


def detect(html: bytes) -> str:
    from charset_normalizer import from_bytes

    # Markup and scripts would drown the few bytes that tell encodings apart.
    first = FIRST_NON_ASCII.search(html)
    start = max(first.start() - 40, 0) if first else 0
    sample = b"\n".join(NON_ASCII_TEXT.findall(html, start, start + 4 * SAMPLE_BYTES))
    sample = sample[: max(sample.rfind(b"\n", 0, SAMPLE_BYTES), 0)] if len(sample) > SAMPLE_BYTES else sample
    matches = from_bytes(sample, cp_isolation=DETECTABLE, preemptive_behaviour=False)
    best = matches.best()
    if best is None:
        return "cp1252"
    # Latin code pages often tie, and the western one is by far the commonest.
    western = next((match for match in matches if "cp1252" in match.could_be_from_charset), None)
    if western and western.chaos <= best.chaos and western.coherence >= best.coherence - 0.05:
        return "cp1252"
    return best.encoding
