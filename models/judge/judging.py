"""Marks against a rubric, and comparisons that are asked in both orders."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from ...core.artifacts import digest
from ...core.chat import Message
from ...core.dialogs import Row, user
from ...core.errors import UserError
from ...core.recipe.evaluation import Judge
from ...core.recipe.training import Decoding
from ...core.tool_messages import transcript
from ...core.workspace import Workspace
from ..classifier.rubric import Rubric, read_instructions
from .asking import ChatModel, Said

SHIPPED = Path(__file__).with_name("rubrics")
ORDERS = ("first", "second", "tie")
WHICH = "Which of the two answers is better? Their order means nothing."


@dataclass(frozen=True)
class Referee:
    """A chat model with its rubric."""

    chat: ChatModel
    rubric: Rubric

    @property
    def key(self) -> str:
        return digest(self.chat.key, asdict(self.rubric))

    @property
    def labelled_by(self) -> Row:
        return {"labelled_by": "model", "judge": self.chat.name}


class Verdict(NamedTuple):
    value: float | str | None
    """A mark on the rubric's scale, or one of its classes."""
    said: str
    fault: str | None
    """Why there is no value: `refused`, `unparseable` or `unparseable_cut_off`."""


class Comparison(NamedTuple):
    winner: Literal["a", "b", "tie"] | None
    """An answer wins only in both orders. None if either has no verdict."""
    verdicts: tuple[Verdict, Verdict]
    """With a first, and with b first."""

    @property
    def fault(self) -> str | None:
        return self.verdicts[0].fault or self.verdicts[1].fault


def find_judge(workspace: Workspace, config: Judge, seed: int = 0) -> Referee:
    if not config.model:
        raise UserError("Name the chat model that judges, with --judge or the judge's `model`.")
    rubric = Rubric(read_instructions(config.rubric, SHIPPED), config.scale, explain=config.explain)
    decoding = Decoding(temperature=config.temperature, max_new_tokens=config.max_new_tokens)
    return Referee(ChatModel(workspace, config.model, config.server, decoding, seed), rubric)


def read_verdict(rubric: Rubric, said: Said) -> Verdict:
    if said.refused:
        return Verdict(None, said.text, "refused")
    if (value := rubric.verdict(said.text, said.stopped)) is None:
        return Verdict(None, said.text, "unparseable" if said.stopped else "unparseable_cut_off")
    return Verdict(value, said.text, None)


def verdicts(chat: ChatModel, rubric: Rubric, questions: Sequence[str], scratch: Path) -> list[Verdict]:
    """A local model that need not explain itself picks among the verdicts, and writes nothing."""
    asked = list(map(user, questions))
    return [read_verdict(rubric, said) for said in chat.ask(asked, scratch, () if rubric.explain else rubric.choices)]


def mark(
    judge: Referee, items: Sequence[tuple[Sequence[Message], str | None]], scratch: Path, rubric: Rubric | None = None
) -> list[Verdict]:
    """Each item is a prompt and its answer, or None to mark the messages alone."""
    rubric = rubric or judge.rubric
    questions = [
        rubric.question(conversation=transcript(prompt), **({} if answer is None else {"answer": answer}))
        for prompt, answer in items
    ]
    return verdicts(judge.chat, rubric, questions, scratch)


def mark_samples(
    judge: Referee, rows: Sequence[Row], scratch: Path, rubric: Rubric | None = None
) -> list[list[Verdict]]:
    """For each row, those of its `samples`."""
    items = [(row["prompt"], sample["text"]) for row in rows for sample in row["samples"]]
    found = iter(mark(judge, items, scratch, rubric))
    return [[next(found) for _ in row["samples"]] for row in rows]


def compare(judge: Referee, items: Sequence[tuple[Sequence[Message], str, str]], scratch: Path) -> list[Comparison]:
    """Each item is a prompt and its answers a and b."""
    rubric = replace(judge.rubric, instructions=f"{judge.rubric.instructions}\n{WHICH}", classes=ORDERS)
    questions = [
        rubric.question(conversation=transcript(prompt), first_answer=first, second_answer=second)
        for prompt, a, b in items
        for first, second in ((a, b), (b, a))
    ]
    found = verdicts(judge.chat, rubric, questions, scratch)
    return [Comparison(winner_of(*both), both) for both in zip(found[::2], found[1::2], strict=True)]


def winner_of(a_first: Verdict, b_first: Verdict) -> Literal["a", "b", "tie"] | None:
    match a_first.value, b_first.value:
        case (None, _) | (_, None):
            return None
        case "first", "second":
            return "a"
        case "second", "first":
            return "b"
    return "tie"
