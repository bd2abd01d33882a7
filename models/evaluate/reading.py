"""Tasks in which the model only reads: multiple choice, the last word, perplexity and the needle."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ...core.artifacts import Source
from ...core.dialogs import Row
from ...core.recipe.evaluation import Needle
from ..architecture import context_length
from ..folders import load_tokenizer, read_config
from ..hardware import Hardware
from .likelihood import Likelihood, Pair, measure
from .needle import needles
from .plain import PlainFormat
from .tasks import PASSAGE

# What a model without a stated context is taken to have, for the needle.
UNSTATED, USUAL_CONTEXT = 1 << 30, 4096


@dataclass
class Reader:
    model: Source
    hardware: Hardware
    dropped: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.context, self.tokenizer = context_length(read_config(self.model)), load_tokenizer(self.model)
        self.format = PlainFormat(self.tokenizer)

    def grouped(self, groups: Sequence[Sequence[Pair]]) -> list[list[Likelihood]]:
        found = iter(measure(self.model, [pair for group in groups for pair in group], self.hardware))
        return [list(islice(found, len(group))) for group in groups]

    def endings(self, rows: Sequence[Row], shots: Sequence[list[Row]]) -> list[Row]:
        """Multiple choice, or with a `continuation` in place of `choices`, the last word."""
        asked, groups = [], []
        for number, (row, own) in enumerate(zip(rows, shots, strict=True)):
            solved = "".join(f"{shot['context']} {options(shot)[shot.get('gold', 0)]}\n\n" for shot in own)
            pairs = self.format.continuations(solved + row["context"], [f" {ending}" for ending in options(row)])
            if any(len(ending) > self.context for _, ending in pairs):
                self.dropped["too_long"] += 1
                continue
            groups.append([(context[len(ending) - self.context - 1 :], ending) for context, ending in pairs])
            asked.append(row | {"eval_id": number, "truncated": groups[-1] != pairs})
        return [
            row | (chosen(row, found) if "choices" in row else completed(found[0]))
            for row, found in zip(asked, self.grouped(groups), strict=True)
        ]

    def perplexity(self, rows: Sequence[Row], window: int) -> list[Row]:
        """Each token is scored once. Windows do not overlap, but the last of a text reads as far back as it can."""
        window, groups, passages = min(window, self.context), [], []
        encodings = self.format.encodings([row["text"] for row in rows])
        for encoding in encodings:
            ids, first = self.format.nothing + encoding.ids, len(self.format.nothing)
            spans = ((start, min(start + window, len(ids))) for start in range(first, len(ids), window))
            groups.append([(ids[max(0, end - window - 1) : start], ids[start:end]) for start, end in spans])
        for number, (row, encoding, found) in enumerate(zip(rows, encodings, self.grouped(groups), strict=True)):
            text, log_probs = row["text"], np.concatenate([own.log_probs for own in found] or [np.zeros(0)])
            owners = np.array([min(start, len(text) - 1) // PASSAGE for start, _ in encoding.offsets], int)
            tokens, nats = np.bincount(owners).tolist(), np.bincount(owners, -log_probs).tolist()
            for place in np.flatnonzero(tokens):
                passage = text[place * PASSAGE : (place + 1) * PASSAGE]
                passages.append({"eval_id": f"{number}.{place}"} | surprise(passage, tokens[place], nats[place]))
        return passages

    def needle(self, config: Needle, haystack: str | None, limit: int | None, seed: int) -> list[Row]:
        whole = USUAL_CONTEXT if self.context == UNSTATED else self.context
        count, rows, groups = min(config.cases, limit or config.cases), [], []
        for length in sorted(set(config.lengths or (whole // 4, whole // 2, whole))):
            cases = needles(self.tokenizer, length, count, seed, haystack) if length <= self.context else []
            self.dropped["too_long" if length > self.context else "too_short"] += count - len(cases)
            for number, (context, answer, depth) in enumerate(cases):
                secret = self.format.backend.decode(answer).strip()
                rows.append({"eval_id": f"{length}.{number}", "length": length, "depth": depth, "needle": secret})
                groups.append([(context, answer)])
        for row, [found] in zip(rows, self.grouped(groups), strict=True):
            scores = dict.fromkeys(("accuracy", f"accuracy_at_{row['length']}"), float(found.greedy))
            row |= {"log_likelihood": found.total, "scores": scores}
        return rows


def options(row: Row) -> list[str]:
    return row.get("choices") or [row["continuation"]]


def chosen(row: Row, found: list[Likelihood]) -> Row:
    totals, gold = np.array([own.total for own in found]), row["gold"]
    per_character = totals / list(map(len, row["choices"]))
    scores = {
        "accuracy": totals.argmax() == gold,
        "accuracy_norm": per_character.argmax() == gold,
        "nll": -per_character[gold],
        "choice_nll": np.logaddexp.reduce(per_character) - per_character[gold],
    }
    scores = {name: float(score) for name, score in scores.items()}
    return {"log_likelihoods": totals.tolist(), "picked": int(totals.argmax()), "scores": scores}


def completed(found: Likelihood) -> Row:
    return {"scores": {"accuracy": float(found.greedy), "nll": -found.total}}


def surprise(passage: str, tokens: int, nats: float) -> Row:
    size = len(passage.encode())
    scores = {"bits_per_byte": nats / math.log(2) / size, "nll": nats / tokens}
    return {"opening": passage[:80], "scores": scores, "score_weights": {"bits_per_byte": size, "nll": tokens}}
