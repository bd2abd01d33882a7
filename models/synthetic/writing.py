"""The three ways of writing dialogs. Each gives, for every row, a dialog or the reason why there is none."""

import random
import re
from collections.abc import Callable, Sequence

from ...core.chat import Message
from ...core.dialogs import Row, question, reply, user
from ...core.inputs import Function
from ...core.recipe.dialogs import Synthetic
from ...core.recipe.evaluation import Sandbox
from ..judge.asking import Said
from ..verify.applying import apply_rule
from ..verify.code import run_tests
from ..verify.sandbox import Result, on_all_cores

Ask = Callable[[Sequence[list[Message]], int], list[Said]]
"""Takes conversations and the attempt's number, which gives other samples."""
Written = list[Row | str]

REVISE = "That code fails its tests:\n\n```\n{}\n```\n\nGive the whole corrected code in one code block."
QUESTION = (
    "<passage>\n{}\n</passage>\n\nWrite one question that this passage answers, for someone who has the whole document "
    "that it is from. Do not mention the passage. Write nothing but the question."
)
ANSWER = "<passage>\n{}\n</passage>\n\nAnswer from this text, without mentioning it: {}"


def fault(said: Said) -> str | None:
    if said.refused:
        return "refused"
    return None if said.stopped and said.text.strip() else "no_whole_sample"


def dialog(row: Row, said: Said, **more: int) -> Row:
    return question(row) | {"completion": reply(said.text.strip()), **more}


def teach(ask: Ask, rows: Sequence[Row], config: Synthetic, rule: Function | None) -> Written:
    """The first whole answer that passes the rule, if there is one."""
    written: Written = ["has_tools" if "tools" in row else "" for row in rows]
    left = [number for number, row in enumerate(rows) if "tools" not in row]
    for attempt in range(config.attempts):
        replies = dict(zip(left, ask([rows[number]["prompt"] for number in left], attempt), strict=True))
        tried: list[Row] = [
            rows[number] | {"samples": [{"text": said.text, "stopped": not fault(said)}]}
            for number, said in replies.items()
        ]
        if rule:
            apply_rule(rule, tried)
        for (number, said), row in zip(replies.items(), tried, strict=True):
            why = fault(said) or ("failed_check" if rule and row["samples"][0]["score"] < 1 else None)
            written[number] = why or dialog(rows[number], said, attempts=attempt + 1)
        left = [number for number in left if isinstance(written[number], str)]
    return written


def revise_code(ask: Ask, rows: Sequence[Row], config: Synthetic, sandbox: Sandbox) -> Written:
    """The model sees how its code failed, and tries again. A dialog holds only the request and the code that passed."""
    written: Written = [""] * len(rows)
    open_talks = {number: row["prompt"] for number, row in enumerate(rows)}

    def test(answered: tuple[int, Said]) -> Result:
        number, said = answered
        return run_tests(rows[number], said.text, sandbox)

    for attempt in range(config.attempts):
        replies = dict(zip(open_talks, ask(list(open_talks.values()), attempt), strict=True))
        whole = {number: said for number, said in replies.items() if not fault(said)}
        for number, said in replies.items():
            written[number] = fault(said) or "failed_tests"
        for number, result in zip(whole, on_all_cores(test, whole.items()), strict=True):
            if result.passed:
                written[number] = dialog(rows[number], whole[number], attempts=attempt + 1)
                del open_talks[number]
            else:
                failure = user(REVISE.format(result.output.strip()))
                open_talks[number] = rows[number]["prompt"] + reply(whole[number].text) + failure
    return written


def cut_words(text: str, size: int) -> list[str]:
    """Pieces of so many words, and a last that may be shorter. A long run without spaces counts as several."""
    starts = [word.start() for word in re.finditer(r"\S{1,12}", text)][::size]
    return [text[start:end].strip() for start, end in zip(starts, [*starts[1:], None], strict=False)]


def question_documents(ask: Ask, texts: Sequence[str], config: Synthetic) -> Written:
    """A question and its answer come from one chunk, and the dialog asks it of the whole text."""
    written: Written = ["too_short"] * len(texts)
    chunks = {number: cut_words(text, config.chunk_words)[:-1] for number, text in enumerate(texts)}
    chosen = {number: random.Random(texts[number]).choice(own) for number, own in chunks.items() if own}
    questions = dict(zip(chosen, ask([user(QUESTION.format(chunk)) for chunk in chosen.values()], 0), strict=True))
    for number, said in questions.items():
        written[number] = fault(said) or ""
    asked = {number: said.text.strip() for number, said in questions.items() if not fault(said)}
    answers = ask([user(ANSWER.format(chosen[number], text)) for number, text in asked.items()], 0)
    for (number, text), said in zip(asked.items(), answers, strict=True):
        written[number] = fault(said) or dialog({"prompt": user(f"{texts[number]}\n\n{text}")}, said)
    return written
