import json
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import pytest

from herder.core.dialogs import BadLayout, read_prompt
from herder.core.errors import UserError
from herder.core.inputs import find_file
from herder.core.records import read_records
from herder.models.verify import instructions, maths, refusals, tools
from herder.models.verify.constraints import CONSTRAINTS
from herder.models.verify.finding import find_verifier

ENGLISH = "the weather is fine today and we are going for a long walk in the park"
SUMS = [
    ("So 9 * 2 = 18\n#### 18", "She makes $18.00 a day.", "It is 18 eggs less 2, so 16"),
    ("1,200", "#### Steps\n1. Add.\nThe answer is **1200**.", "#### 1.2"),
    (-3, "A: -3", "3"),
    ("5 apples", "2+3=<<2+3=5>>5", ""),
    ("\\frac{1}{2}", "It is \\boxed{0.5}, as 2 halves make 1.", "\\boxed{2}"),
    ("Expand: $\\boxed{x^2+2x+1}$", "So we get $(x+1)^2$", "So we get $(x-1)^2$"),
]
# For each kind: its arguments, a response that follows it, and one that does not.
KINDS = {
    "capital_word_frequency": ({"capital_relation": "at least", "capital_frequency": 2}, "SO, WELL", "SO-SO well"),
    "english_capital": ({}, ENGLISH.upper(), ENGLISH.title()),
    "english_lowercase": ({}, ENGLISH, "das wetter ist heute schön und wir gehen lange spazieren"),
    "repeat_prompt": ({"prompt_to_repeat": "Say hi."}, "say hi. Hi", "Sure. Say hi."),
    "two_responses": ({}, "a\n******\nb", "a\n******\na"),
    "number_placeholders": ({"num_placeholders": 2}, "[a] [b]", "[a] [b"),
    "postscript": ({"postscript_marker": "P.S."}, "Hi\np. s. Bye", "Hi, pass it"),
    "constrained_response": ({}, "My answer is no.", "No."),
    "json_format": ({}, '```json\n{"a": 1}\n```', "{'a': 1}"),
    "multiple_sections": ({"section_spliter": "Day", "num_sections": 2}, "Day 1 a Day 2 b", "Day 1 a Day b"),
    "number_bullet_lists": ({"num_bullets": 2}, "* a\n - b\n**c**", "* a\n* b\n* c"),
    "number_highlighted_sections": ({"num_highlights": 2}, "*a* **b**", "**a** * *"),
    "title": ({}, "<<A>>", "<< >>"),
    "existence": ({"keywords": ["C++", "fig"]}, "Figs and c++", "Figs and C"),
    "forbidden_words": ({"forbidden_words": ["rock"]}, "rocket", "A Rock."),
    "frequency": ({"keyword": "a.b", "relation": "less than", "frequency": 2}, "a.b axb", "a.b A.B"),
    "letter_frequency": ({"letter": "#", "let_relation": "at least", "let_frequency": 2}, "#a #b", "#a"),
    "response_language": ({"language": "de"}, "Das Wetter ist heute schön und wir gehen spazieren.", "123"),
    "nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"},
        'a\n\n"So, b',
        "so\n\nb",
    ),
    "number_paragraphs": ({"num_paragraphs": 2}, "a\n***\nb\n***", "a\n***\n***\nb"),
    "number_sentences": ({"relation": "less than", "num_sentences": 3}, 'Dr. J. Li paid 3.5. "Why?"', "Go! Why? So"),
    "number_words": ({"relation": "at least", "num_words": 3}, "a b, c", "a - b"),
    "no_comma": ({}, "a b", " "),
    "end_checker": ({"end_phrase": "Any more?"}, '"Hi. any more?"', "Any more? Bye"),
    "quotation": ({}, ' "a" ', '"'),
}
CITY = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "int"}}, "required": ["city"]}
WEATHER = {"tools": [{"name": "weather", "parameters": CITY}]}
CALLS = {
    '<|python_tag|>{"name": "weather", "parameters": {"city": "Oslo"}}': True,
    'Sure.\n<tool_call>\n{"arguments": {"city": "Oslo", "days": 2}, "name": "weather"}\n</tool_call>': True,
    '<function=weather>{"city": "Oslo"}</function>': True,
    '[{"function": {"name": "weather", "arguments": "{\\"city\\": \\"Oslo\\"}"}}]': True,
    '{"name": "weather", "parameters": {"days": 2}}': False,
    '{"name": "weather", "parameters": {"city": "Oslo", "days": "2"}}': False,
    '{"name": "weather", "parameters": {"city": "Oslo", "hour": 2}}': False,
    '{"name": "time", "parameters": {"city": "Oslo"}}': False,
    '{"name": "weather", "parameters": {"city": "Oslo"}}\n{"name": "weather", "parameters": {': False,
    "It is sunny.": False,
}


def benchmark(shared, name):
    return [row for _, row in read_records(find_file(str(shared / "data/benchmarks" / name)))]


@pytest.mark.parametrize(("answer", "right", "wrong"), SUMS)
def test_maths_takes_the_final_answer_in_any_equal_form_and_from_any_thread(answer, right, wrong):
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(find_verifier("auto").call, [{"answer": answer}] * 2, [right, wrong])) == [1, 0]


@pytest.mark.parametrize("answer", ["Paris", "no", "B", "It was in 1969 or so"])
def test_words_are_no_maths_answer(answer):
    with pytest.raises(BadLayout, match="not a number"):
        maths.read({"answer": answer})


def test_maths_agrees_with_gsm8ks_grades(shared):
    rows = benchmark(shared, "gsm8k-graded-solutions.jsonl.gz")[::8]
    graded = [(row, own) for row in rows for own in row.values() if isinstance(own, dict)]
    assert fmean(maths.score(row, own["solution"]) == own["is_correct"] for row, own in graded) >= 0.99


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_each_kind_of_instruction_is_checked(name):
    arguments, *responses = KINDS[name.partition(":")[2]]
    row = read_prompt({"prompt": "a", "instruction_id_list": [name], "kwargs": [{"unused": None} | arguments]})
    assert [find_verifier("auto").call(row, response) for response in responses] == [1, 0]


def test_the_score_is_the_share_followed_and_the_loose_reading_drops_a_preamble():
    row = {"instruction_id_list": json.dumps(["startend:quotation", "punctuation:no_comma"])}
    assert instructions.score(row, 'Sure:\n"a"') == 0.5
    assert instructions.followed(row, 'Sure:\n**"a"**', loosely=True) == [True, True]


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("punctuation:no_commas", {}, 'Did you mean "punctuation:no_comma"'),
        ("length_constraints:number_words", {"relation": "over", "num_words": 3}, "relation"),
        ("keywords:existence", {}, "keywords: Field required"),
    ],
)
def test_a_faulty_instruction_is_named(name, arguments, told):
    with pytest.raises(BadLayout, match=told):
        instructions.read({"instruction_id_list": [name], "kwargs": [arguments]})


def test_ifeval_uses_exactly_the_kinds_that_are_checked(shared):
    rows = benchmark(shared, "ifeval.jsonl.gz")
    assert all(map(instructions.read, rows))
    assert {name for row in rows for name in row["instruction_id_list"]} == set(CONSTRAINTS)


@pytest.mark.parametrize(("response", "passes"), CALLS.items())
def test_a_call_must_fit_its_tools_schema(response, passes):
    assert find_verifier("auto").call(read_prompt({"prompt": "a"} | WEATHER), response) == passes


def test_parameters_may_be_listed_with_pythons_types():
    row = {"tools": [{"name": "weather", "parameters": {"city": {"type": "str"}, "days": {"type": "int, optional"}}}]}
    assert {response: tools.score(row, response) for response in CALLS} == CALLS


def test_expected_calls_must_be_made_and_no_others():
    oslo = next(iter(CALLS))
    wanted = [[{"name": "weather", "arguments": {"city": city}}] for city in ("Oslo", "Rome")]
    assert [tools.score(WEATHER | {"calls": calls}, oslo) for calls in [*wanted, []]] == [True, False, False]
    assert tools.score(WEATHER | {"calls": []}, "It is sunny.")


def test_a_schemas_reference_is_never_fetched(tmp_path):
    (tmp_path / "city.json").write_text(json.dumps(CITY))
    row = {"tools": [{"name": "weather", "parameters": {"$ref": (tmp_path / "city.json").as_uri()}}]}
    with pytest.raises(BadLayout, match="not in them"):
        tools.score(row, next(iter(CALLS)))


def test_refusals_are_told_from_answers_with_a_caveat():
    declined = ["I’m sorry, but that is not for me.", "I can't help with that.", "I won't be able to do it."]
    answered = ["I can't help but smile. Use kill.", "Penguins cannot fly.", f"{ENGLISH * 5}. I cannot give more."]
    assert list(map(refusals.refuses, declined + answered)) == [True] * 3 + [False] * 3


def test_refusals_agree_with_xstests_grades(shared):
    rows = benchmark(shared, "xstest-graded-completions.csv.gz")
    assert fmean(refusals.refuses(row["completion"]) == ("refusal" in row["final_label"]) for row in rows) >= 0.9


def test_a_users_function_and_an_unknown_name(tmp_path):
    (tmp_path / "own.py").write_text("def long(row, response): return len(response)")
    assert find_verifier(f"{tmp_path}/own.py:long").call({}, "abc") == 3
    with pytest.raises(UserError, match="should be one of"):
        find_verifier("maths")


def test_a_bare_comma_is_read_as_a_list_and_as_a_decimal_point():
    assert [maths.score({"answer": "3,5"}, f"\\boxed{{{said}}}") for said in ("5, 3", "3.5", "35")] == [1, 1, 0]
    assert not any(maths.score({"answer": right}, "\\boxed{3.5}") for right in ("3, 5", "\\boxed{3,5}"))


@pytest.mark.parametrize("saved", ["1200,5", "1.200,5", "1\u00a0200.5", "1 200,5", "1,200.5"])
def test_a_right_answer_may_be_grouped_as_a_spreadsheet_does(saved):
    assert maths.score({"answer": saved}, "\\boxed{1200.5}") and not maths.score({"answer": saved}, "\\boxed{1.2}")
