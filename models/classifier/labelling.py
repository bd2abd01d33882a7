"""A chat model's verdict on each of a sample of documents."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...core.artifacts import Draft, Outcome
from ...core.dialogs import user
from ...core.documents import tally
from ...core.errors import UserError
from ...core.jsonl import write_jsonl
from ..judge.asking import ChatModel
from ..judge.judging import read_verdict
from .rubric import Rubric

LABELS = "labels.jsonl"
CARD = """# Model-labelled documents

A chat model, named in `manifest.json` and in each row, gave these labels. No person has checked them.

`labels.jsonl` has the {kept:,} documents that got a verdict, and `unlabelled.jsonl` the {others:,} that did not,
with the model's answers. `question.txt` is what it was asked.
"""


def label(documents: Sequence[dict[str, Any]], rubric: Rubric, chat: ChatModel, draft: Draft) -> Outcome:
    replies = chat.ask([user(rubric.question(own["text"])) for own in documents], draft.scratch)
    labelled, others = [], []
    for document, said in zip(documents, replies, strict=True):
        row = document | {"answer": said.text, "labelled_by": "model", "model": chat.name}
        if (verdict := read_verdict(rubric, said)).fault:
            others.append(row | {"reason": verdict.fault})
        else:
            labelled.append(row | {rubric.column: verdict.value})
    counts = tally(len(labelled), Counter(row["reason"] for row in others))
    if not labelled:
        raise UserError(
            f"None of the {len(others):,} answers held a verdict ({', '.join(counts['dropped'])}). The first was "
            f"{others[0]['answer'][:300]!r}. Try another model or rubric, or raise classifier.label.max_new_tokens."
        )
    write_jsonl(draft.path / LABELS, labelled)
    write_jsonl(draft.path / "unlabelled.jsonl", others)
    (draft.path / "question.txt").write_text(rubric.question("…") + "\n", encoding="utf-8")
    (draft.path / "README.md").write_text(CARD.format(kept=len(labelled), others=len(others)), encoding="utf-8")
    spread = sorted(Counter(row[rubric.column] for row in labelled).items())
    verdicts = {name if isinstance(name, str) else f"{name:g}": count for name, count in spread}
    reused = sum(said.earlier for said in replies)
    metrics = {"labelled_by": "model", "model": chat.name, "earlier_answers": reused, "verdicts": verdicts}
    return {"counts": counts, "metrics": metrics}
