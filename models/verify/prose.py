"""Sentences and words, counted as IFEval does with NLTK, but with no model to download."""

import re

ABBREVIATION = re.compile(
    r"(?i)mrs?|ms|dr|prof|st|jr|sr|vs|inc|corp|co|ltd|gen|gov|sen|rep|col|lt|ft|ave|jan|feb|aug|sept?|oct|nov|dec"
    r"|u\.[skn]|u\.s\.a|[ap]\.m|d\.c|ph\.d"
)
OPENER = re.compile(r"(?:The|It|In|He|They|This|But|However|If|Some|There|These|When|While|So|Most|Many)\b")
CLOSERS = "\"')]}"
# A stop ends a sentence before a space, and also before most other punctuation.
STOP = re.compile(r"""(?<![^\s"(\[*])([^\s"(\[*]*?)(?<![.?!])([.?!]++)(?=[)";}\]*:@'({\[]|\s+(\S+))""")
DIVIDER = re.compile(r"""(?i)[\s;@#$%&?!()\[\]{}<>"*“”‘’«»`]+|[,:](?!\d)|--|\.{2,}|(?=(?:n't|'[smd]|'ll|'re|'ve)\b)""")


def ends_sentence(word: str, stop: str, following: str) -> bool:
    if stop[-1] != ".":
        return True
    if stop.endswith("..") or ABBREVIATION.fullmatch(word.rpartition("-")[2]):
        return bool(OPENER.match(following))
    if len(word) == 1 and word.isalpha():
        return not following[:1].isalpha() or bool(OPENER.match(following))
    return not (re.fullmatch(r"-?[\d,.-]+", word) and following[:1].islower())


def count_sentences(text: str) -> int:
    ends = [stop.end() for stop in STOP.finditer(text) if ends_sentence(stop[1], stop[2], stop[3] or "")]
    return len(ends) + bool(text[ends[-1] if ends else 0 :].lstrip(CLOSERS).strip())


def tokens(text: str) -> list[str]:
    """A hyphenated word is one, and the end of a contraction is one of its own."""
    return DIVIDER.split(text)
