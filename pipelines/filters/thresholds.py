"""Which rules hold for a language and domain, at what thresholds, and what they drop."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...core.recipe.fields import Section
from ...core.recipe.filters import C4, Code, FineWeb, Gopher, Heuristics, Thresholds
from ..shards import Ledger

Limits = dict[str, Any]

ENGLISH = ("en", "eng_latn")
PROSE = ("general", "multilingual")
# As py3langid and fastText's models name them, or their scripts as GlotLID does.
UNSPACED = {"zh", "ja", "wuu", "yue", "th", "lo", "km", "my", "bo", "dz"}
UNSPACED |= {"hani", "hans", "hant", "jpan", "thai", "laoo", "khmr", "mymr", "tibt"}
FAMILIES: dict[str, type[Section]] = {"gopher": Gopher, "c4": C4, "fineweb": FineWeb, "code": Code}
PAGE_RULES = ("gopher.", "c4.", "fineweb.")
MIN_DIRTY_WORDS = 3
# With less prose than this, as around a table or a listing, shares say nothing.
MIN_PROSE_WORDS = 30
# Between many tables prose is mostly captions, and around code or formulas it is full of signs. Neither is a bad page.
MIN_PROSE_SHARE, MAX_TECHNICAL_SHARE = 0.75, 0.03
OWN_REASONS = {
    "max_personal_pages": "personal_site",
    "min_words": "too_short",
    "max_dirty_words": "dirty_words",
    "min_letter_words": "few_letters",
    "max_repetition": "repetitive",
    "code.max_minified": "minified_code",
    "code.max_generated": "generated_code",
    "code.max_data": "data_dump",
}


def flattened(values: dict[str, Any]) -> Limits:
    """`{"gopher": {"max_words": 9}}` as `{"gopher.max_words": 9}`. A family that is null has only nulls."""
    limits = {name: value for name, value in values.items() if name in Thresholds.model_fields and name not in FAMILIES}
    for name in FAMILIES.keys() & values.keys():
        own = dict.fromkeys(FAMILIES[name].model_fields) if values[name] is None else values[name]
        limits |= {f"{name}.{key}": value for key, value in own.items()}
    return limits


DEFAULTS = flattened(Thresholds().model_dump())


def off(*starts: str) -> Limits:
    return dict.fromkeys(name for name in DEFAULTS if name.startswith(starts))


# The published thresholds are for English. Those that depend on a language's words and sentences are loosened.
OTHER_LANGUAGES = off("gopher.min_stop_words", "c4.min_sentences", "c4.max_braces", "fineweb.max_short_lines") | {
    "gopher.min_word_length": 2,
    "gopher.max_word_length": 20,
    "gopher.min_letter_tokens": 0.6,
    "fineweb.min_ended_lines": 0.05,
    "fineweb.max_repeated_characters": 0.1,
}
# Here a token is a character, Thai ends its sentences with a space, and Japanese often trails off.
WITHOUT_SPACES = off("gopher.min_word", "gopher.max_word_length", "fineweb.min_ended_lines")
WITHOUT_SPACES |= off("gopher.max_ellipsis_lines") | {"fineweb.max_repeated_characters": 0.2}
NOT_PROSE = off("min_words", "min_letter_words", "max_repetition", *PAGE_RULES)
BY_DOMAIN = {"math": NOT_PROSE | off("code."), "code": NOT_PROSE | off("max_kl", "max_personal_pages")}


def limits_for(config: Heuristics, language: str, domain: str) -> Limits:
    limits = flattened(config.model_dump())
    shipped = {} if language in ENGLISH else OTHER_LANGUAGES
    shipped = shipped | (WITHOUT_SPACES if language.rpartition("_")[2] in UNSPACED else {})
    # A threshold that the user has changed holds in every language where its rule does.
    limits |= {name: value for name, value in shipped.items() if value is None or limits[name] == DEFAULTS[name]}
    of_domain, of_language = (
        flattened(own.model_dump(exclude_unset=True)) if own else {}
        for own in (config.domains.get(domain), config.languages.get(language))  # type: ignore[call-overload]
    )
    if domain in PROSE:
        return limits | off("code.") | of_domain | of_language
    return limits | of_language | BY_DOMAIN[domain] | of_domain


class Group(NamedTuple):
    language: str
    domain: str
    rows: np.ndarray
    """A mask."""


def groups_of(ledger: Ledger) -> Iterator[Group]:
    """Of the rows that are alive."""
    names = pc.binary_join_element_wise(ledger["language"], ledger["domain"], " ").dictionary_encode()
    numbers, alive = names.indices.to_numpy(), ledger.alive
    for number in np.unique(numbers[alive]):
        language, _, domain = names.dictionary[number].as_py().rpartition(" ")
        yield Group(language, domain, alive & (numbers == number))


def judged_by(setting: str, ledger: Ledger, books: np.ndarray) -> np.ndarray | bool:
    """The rows that a rule has enough to go on for."""
    if setting == "max_dirty_words":
        return ledger.array("dirty_count") >= MIN_DIRTY_WORDS
    if setting in ("min_words", "max_personal_pages", "gopher.max_words") or setting.startswith("code."):
        return True
    if setting.startswith(PAGE_RULES):
        prose, technical, words = map(ledger.array, ("prose_share", "technical_share", "words"))
        return (prose >= MIN_PROSE_SHARE) & (technical < MAX_TECHNICAL_SHARE) & ~(words > books)
    return ledger.array("prose_words") >= MIN_PROSE_WORDS


def rules() -> dict[str, tuple[str, str]]:
    """Each threshold's score and reason, in the order in which they are applied."""
    found = {}
    for setting in [*OWN_REASONS, *(name for family in PAGE_RULES for name in off(family))]:
        family, _, name = setting.rpartition(".")
        if name.startswith(("min_", "max_")):
            found[setting] = name[4:], OWN_REASONS.get(setting, f"{family}_{name[4:]}")
    return found | {"max_kl": ("kl", "kl_outlier")}


def apply_rules(ledger: Ledger, config: Heuristics, only: Collection[str] = DEFAULTS) -> None:
    """Of the settings named, those whose scores the ledger has."""
    groups, numbers = list(groups_of(ledger)), np.zeros(ledger.shard.rows, int)
    limits = [limits_for(config, group.language, group.domain) for group in groups]
    for number, group in enumerate(groups, 1):
        numbers[group.rows] = number

    def by_row(setting: str) -> np.ndarray:
        return np.array([None, *(own[setting] for own in limits)], np.float32)[numbers]

    books = by_row("book_words")
    for setting, (score, reason) in rules().items():
        if setting not in only:
            continue
        if score in ledger.columns:
            ledger.drop_beyond(score, by_row(setting), "min_" in setting, reason, judged_by(setting, ledger, books))
        if setting == "min_words":
            ledger.drop(ledger.array("words") == 0, reason, "it has no words")
