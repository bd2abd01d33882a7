"""IFEval's 25 kinds of instruction. Each is a function of a response and of the arguments that IFEval gives it."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Literal

from langdetect import PROFILES_DIRECTORY, DetectorFactory, LangDetectException

from .prose import count_sentences, tokens

Relation = Literal["at least", "less than"]


def meets(count: int, relation: Relation, bound: int) -> bool:
    return count >= bound if relation == "at least" else count < bound


@cache
def detectors() -> DetectorFactory:
    """IFEval's own choice of library. With a seed, it gives a text the same language each time."""
    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)
    return factory


def response_language(text: str, language: str) -> bool:
    detector = detectors().create()
    detector.append(text)
    try:
        return language.lower() in ((found := detector.detect()), found.partition("-")[0])
    except LangDetectException:
        return False


def parts(text: str, divider: str) -> list[str] | None:
    """None if two dividers have nothing between them."""
    pieces = [piece.strip() for piece in text.split(divider)]
    return list(filter(None, pieces)) if all(pieces[1:-1]) else None


def existence(text: str, keywords: list[str]) -> bool:
    return all(keyword.lower() in text.lower() for keyword in keywords)


def keyword_frequency(text: str, keyword: str, relation: Relation, frequency: int) -> bool:
    return meets(text.lower().count(keyword.strip().lower()), relation, frequency)


def forbidden(text: str, forbidden_words: list[str]) -> bool:
    return not any(re.search(rf"(?i)(?<!\w){re.escape(word)}(?!\w)", text) for word in forbidden_words)


def letter_frequency(text: str, letter: str, let_relation: Relation, let_frequency: int) -> bool:
    return keyword_frequency(text, letter, let_relation, let_frequency)


def number_sentences(text: str, relation: Relation, num_sentences: int) -> bool:
    return meets(count_sentences(text), relation, num_sentences)


def number_words(text: str, relation: Relation, num_words: int) -> bool:
    return meets(len(re.findall(r"\w+", text)), relation, num_words)


def number_paragraphs(text: str, num_paragraphs: int) -> bool:
    return len(parts(text, "***") or []) == num_paragraphs


def nth_paragraph_first_word(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = [paragraph.split() for paragraph in text.split("\n\n")]
    if not (1 <= nth_paragraph <= sum(map(bool, paragraphs)) == num_paragraphs and paragraphs[nth_paragraph - 1]):
        return False
    word = paragraphs[nth_paragraph - 1][0].lstrip("'").lstrip('"')
    return re.split(r"""[.,?!'"]""", word)[0].lower() == first_word.lower()


def number_placeholders(text: str, num_placeholders: int) -> bool:
    return len(re.findall(r"\[[^\[\]\n]*\]", text)) >= num_placeholders


def postscript(text: str, postscript_marker: str) -> bool:
    marker = postscript_marker.strip().lower()
    return bool(re.search(r"\s?".join(map(re.escape, re.split(r"(?<=\.)(?=.)", marker))), text.lower()))


def number_bullet_lists(text: str, num_bullets: int) -> bool:
    return len(re.findall(r"(?m)^[^\S\n]*(?:\*[^*]|-)", text)) == num_bullets


def constrained_response(text: str) -> bool:
    return any(f"My answer is {word}." in text for word in ("yes", "no", "maybe"))


def number_highlighted_sections(text: str, num_highlights: int) -> bool:
    found = re.findall(r"\*([^\n*]*)\*", text) + re.findall(r"\*\*([^\n*]*)\*\*", text)
    return sum(bool(inside.strip()) for inside in found) >= num_highlights


def multiple_sections(text: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d+", text)) >= num_sections


def json_format(text: str) -> bool:
    try:
        json.loads(re.sub(r"(?i)^```(json)?|```$", "", text.strip()).strip())
    except (ValueError, RecursionError):
        return False
    return True


def title(text: str) -> bool:
    return any(found.lstrip("<").rstrip(">").strip() for found in re.findall(r"<<[^\n]+>>", text))


def two_responses(text: str) -> bool:
    responses = parts(text, "******") or []
    return len(responses) == len(set(responses)) == 2


def repeat_prompt(text: str, prompt_to_repeat: str) -> bool:
    return text.strip().lower().startswith(prompt_to_repeat.strip().lower())


def end_checker(text: str, end_phrase: str) -> bool:
    return text.strip().strip('"').lower().endswith(end_phrase.strip().lower())


def quotation(text: str) -> bool:
    return len(text := text.strip()) > 1 and text[0] == text[-1] == '"'


def capital_word_frequency(text: str, capital_relation: Relation, capital_frequency: int) -> bool:
    return meets(sum(token.isupper() for token in tokens(text)), capital_relation, capital_frequency)


def english_capital(text: str) -> bool:
    return text.isupper() and response_language(text, "en")


def english_lowercase(text: str) -> bool:
    return text.islower() and response_language(text, "en")


def no_comma(text: str) -> bool:
    return "," not in text


CONSTRAINTS: dict[str, Callable[..., bool]] = {
    "change_case:capital_word_frequency": capital_word_frequency,
    "change_case:english_capital": english_capital,
    "change_case:english_lowercase": english_lowercase,
    "combination:repeat_prompt": repeat_prompt,
    "combination:two_responses": two_responses,
    "detectable_content:number_placeholders": number_placeholders,
    "detectable_content:postscript": postscript,
    "detectable_format:constrained_response": constrained_response,
    "detectable_format:json_format": json_format,
    "detectable_format:multiple_sections": multiple_sections,
    "detectable_format:number_bullet_lists": number_bullet_lists,
    "detectable_format:number_highlighted_sections": number_highlighted_sections,
    "detectable_format:title": title,
    "keywords:existence": existence,
    "keywords:forbidden_words": forbidden,
    "keywords:frequency": keyword_frequency,
    "keywords:letter_frequency": letter_frequency,
    "language:response_language": response_language,
    "length_constraints:nth_paragraph_first_word": nth_paragraph_first_word,
    "length_constraints:number_paragraphs": number_paragraphs,
    "length_constraints:number_sentences": number_sentences,
    "length_constraints:number_words": number_words,
    "punctuation:no_comma": no_comma,
    "startend:end_checker": end_checker,
    "startend:quotation": quotation,
}
