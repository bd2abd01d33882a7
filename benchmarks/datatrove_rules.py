"""Ask each of datatrove's rules, alone, about each text. `agreement.py` runs this in datatrove's environment.

It reads a JSON list of texts on stdin. For each it prints the rules that would drop it, by herder's names.
"""

import json
import sys

from datatrove.data import Document
from datatrove.pipeline import filters

QUALITY = {
    "min_words": {"min_doc_words": 50},
    "gopher.min_word_length": {"min_avg_word_length": 3},
    "gopher.max_word_length": {"max_avg_word_length": 10},
    "gopher.max_hashes gopher.max_ellipses": {"max_symbol_word_ratio": 0.1},
    "gopher.max_bullet_lines": {"max_bullet_lines_ratio": 0.9},
    "gopher.max_ellipsis_lines": {"max_ellipsis_lines_ratio": 0.3},
    "gopher.min_letter_tokens": {"max_non_alpha_words_ratio": 0.8},
    "gopher.min_stop_words": {"min_stop_words": 2},
    "gopher.max_words": {"max_doc_words": 100_000},
}
REPETITION = {
    "gopher.max_duplicate_paragraphs": {"dup_para_frac": 0.3},
    "gopher.max_duplicate_paragraph_characters": {"dup_para_char_frac": 0.2},
    "gopher.max_duplicate_lines": {"dup_line_frac": 0.3},
    "gopher.max_duplicate_line_characters": {"dup_line_char_frac": 0.2},
    **{f"gopher.max_top_{n}grams": {"top_n_grams": [(n, 0.24 - 0.02 * n)]} for n in (2, 3, 4)},
    **{f"gopher.max_duplicate_{n}grams": {"dup_n_grams": [(n, 0.2 - 0.01 * n)]} for n in range(5, 11)},
}
C4 = {
    "c4.max_lorem_ipsum": {"filter_lorem_ipsum": True},
    "c4.max_braces": {"filter_curly_bracket": True},
    "c4.min_sentences": {"min_num_sentences": 5},
}
FINEWEB = {
    "fineweb.min_ended_lines": {"line_punct_thr": 0.12},
    "fineweb.max_short_lines": {"short_line_thr": 0.67},
    "fineweb.max_repeated_characters": {"char_duplicates_ratio": 0.01},
    "fineweb.max_line_breaks": {"new_line_ratio": 0.3},
}
NEVER = {"top_n_grams": [], "dup_n_grams": [], "min_num_sentences": -1, "line_punct_thr": 0}
NEVER |= dict.fromkeys(["short_line_thr", "char_duplicates_ratio", "new_line_ratio"], float("inf"))


def alone(kind, rules, **always):
    none = {name: NEVER.get(name) for settings in rules.values() for name in settings}
    return {name: kind(**none | settings | always) for name, settings in rules.items()}


if __name__ == "__main__":
    rules = alone(filters.GopherQualityFilter, QUALITY) | alone(filters.GopherRepetitionFilter, REPETITION)
    rules |= alone(filters.FineWebQualityFilter, FINEWEB)
    rules |= alone(filters.C4QualityFilter, C4, filter_no_terminal_punct=False)
    texts = json.load(sys.stdin)
    print(json.dumps(list(rules)))
    for text in texts:
        print(json.dumps([name for name, rule in rules.items() if rule.filter(Document(text, "")) is not True]))
