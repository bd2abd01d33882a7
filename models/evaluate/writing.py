"""Tasks in which the model writes. A chat model gets messages, and a base model a text to go on from."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...core.artifacts import Source
from ...core.chat import Message
from ...core.dialogs import Row, first_of, reply
from ...core.recipe.evaluation import Eval
from ...core.recipe.training import Decoding
from ..folders import load_tokenizer
from ..hardware import Hardware
from ..posttrain.answering import answer, continue_texts
from ..verify.code import fenced
from .shots import draw_shots

BASE_SHOTS = {"math": 5, "code": 3}
AFTER_FUNCTION = ("\nclass", "\ndef", "\n#", "\nif", "\nprint", "\nassert")


class Posed(NamedTuple):
    text: str
    until: tuple[str, ...] = ()
    worked: str = ""
    """How a solved example goes on from the text."""
    reply: str = ""
    """The same, as an assistant says it."""


def pose(kind: str, row: Row) -> Posed:
    asked = "\n\n".join(message["content"] for message in row["prompt"])
    if kind == "math":
        solution = str(first_of(row, ("solution", "answer", "ground_truth", "final_answer")))
        return Posed(f"Question: {asked}\nAnswer:", ("Question:",), f" {solution}", solution)
    if kind != "code":
        return Posed(asked)
    solution = str(first_of(row, ("canonical_solution", "code", "solution")) or "").replace("\r\n", "\n").rstrip()
    # Many tokenizers join a newline to the indentation after it, so the model is left to write both.
    if starter := row.get("starter", "").rstrip():
        return Posed(starter, AFTER_FUNCTION, solution and f"\n{solution}", fenced(f"{starter}\n{solution}"))
    return Posed(f"{asked}\n\nSolution:\n```python", ("```",), solution and f"\n{solution}\n```", fenced(solution))


def with_turns(kind: str, row: Row, shots: list[Row]) -> list[Message]:
    system = [message for message in row["prompt"][:1] if message["role"] == "system"]
    solved = [message for shot in shots for message in [shot["prompt"][-1], *reply(pose(kind, shot).reply)]]
    return system + solved + row["prompt"][len(system) :]


def write_answers(
    model: Source,
    kind: str,
    rows: Sequence[Row],
    pool: Sequence[Row],
    config: Eval,
    decoding: Decoding,
    seed: int,
    hardware: Hardware,
    scratch: Path,
) -> tuple[list[Row], Row]:
    """The rows with their `samples`, and how they were asked."""
    chat = config.chat
    if chat is None:
        chat = kind in ("tools", "prompts") or bool(load_tokenizer(model).chat_template)
    count = config.shots if pool else 0
    pool = [row for row in pool if pose(kind, row).worked]
    if count is None:
        others = max(0, len({str(row["prompt"]) for row in pool}) - 1)
        count = 0 if chat or rows[0].get("starter") else min(BASE_SHOTS[kind], others)
    shots = draw_shots(rows, pool, count, seed)
    manner = (config.k, decoding, [seed, 0, 0], hardware, scratch)
    if chat:
        asked = [row | {"prompt": with_turns(kind, row, own)} for row, own in zip(rows, shots, strict=True)]
        samples = dict(enumerate(row["samples"] for row in answer(model, asked, *manner)))
    else:
        samples, posed = {}, [pose(kind, row) for row in rows]
        solved = ["".join(f"{s.text}{s.worked}\n\n" for s in (pose(kind, shot) for shot in own)) for own in shots]
        for until in dict.fromkeys(own.until for own in posed):
            texts = {n: solved[n] + own.text for n, own in enumerate(posed) if own.until == until}
            samples.update(zip(texts, continue_texts(model, list(texts.values()), until, *manner), strict=True))
    return [row | {"samples": samples[n]} for n, row in enumerate(rows)], {"chat": chat, "shots": len(shots[0])}
