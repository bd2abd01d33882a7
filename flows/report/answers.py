"""What the models of the rounds answered to the same prompt."""

from .intervals import answers_of
from .job import Job, Row
from .rounds import steps_by_round

MOST_MESSAGES = 6


def score_of(row: Row) -> float:
    sample = row["samples"][0]
    return float(sample["score"] >= 1) if "score" in sample else sample.get("mark") or 0


def choose(first: list[Row], last: list[Row]) -> dict[int, str]:
    """Each choice is named for its rule, so that a success does not pass for a typical case."""
    best = max(map(score_of, [*first, *last]))
    tests = {
        "The first prompt whose score rose": lambda old, new: score_of(new) > score_of(old),
        "The first prompt whose score fell": lambda old, new: score_of(new) < score_of(old),
        "The first prompt that stayed behind": lambda old, new: score_of(new) == score_of(old) < best,
        "The first prompt whose answer changed": lambda old, new: (
            old["samples"][0]["text"] != new["samples"][0]["text"]
        ),
    }
    chosen: dict[int, str] = {}
    for why, holds in tests.items():
        for number in [number for number, pair in enumerate(zip(first, last, strict=True)) if holds(*pair)][:1]:
            chosen.setdefault(number, why)
    return chosen or {0: "The first prompt"}


def answers(job: Job) -> list[Row]:
    stages = {number: own.get("after_dpo") or own.get("before_dpo") for number, own in steps_by_round(job).items()}
    rounds = {number: rows for number, stage in stages.items() if (rows := answers_of(stage))}
    if not rounds:
        return []
    # Every round is asked the same prompts, but a model with a shorter context leaves some out.
    first = next(iter(rounds.values()))
    rounds = {number: rows for number, rows in rounds.items() if len(rows) == len(first)}
    return [
        {
            "chosen_as": why,
            "prompt": [
                {"role": message["role"], "text": str(message.get("content") or message.get("tool_calls") or "")}
                for message in first[place]["prompt"][-MOST_MESSAGES:]
            ],
            "answers": [
                {"round": number}
                | {name: rows[place]["samples"][0].get(name) for name in ("text", "stopped", "score", "mark")}
                for number, rows in rounds.items()
            ],
        }
        for place, why in choose(first, [*rounds.values()][-1]).items()
    ]
