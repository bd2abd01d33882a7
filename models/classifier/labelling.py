"""A chat model's verdict on each of a sample of documents."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ...core.answers import Answers
from ...core.artifacts import Draft, Outcome, Source, digest
from ...core.client import Refused
from ...core.documents import tally
from ...core.errors import UserError
from ...core.jsonl import write_jsonl
from ...core.progress import counting
from ...core.recipe.classifiers import Labelling
from ...core.recipe.training import Decoding
from ...core.serving import connect
from ..hardware import Hardware
from .rubric import Rubric

LABELS = "labels.jsonl"
LOCAL_BATCH, HOPELESS = 4096, 50
CARD = """# Model-labelled documents

A chat model, named in `manifest.json` and in each row, gave these labels. No person has checked them.

`labels.jsonl` has the {kept:,} documents that got a verdict, and `unlabelled.jsonl` the {others:,} that did not,
with the model's answers. `question.txt` is what it was asked.
"""

Replies = Iterator[tuple[str, dict[str, Any]]]
"""For each question's key, the `text` of the answer and whether it `stopped`, or why it was `refused`."""


def ask_server(config: Labelling, seed: int, questions: dict[str, str], _: Path) -> Replies:
    options = {"max_tokens": config.max_new_tokens, "temperature": config.temperature}
    drawn = seed if config.temperature else None  # Not every server takes a seed.
    with connect(config.server, config.model or "") as client:

        def ask(key: str) -> dict[str, Any]:
            try:
                [reply] = client.chat([{"role": "user", "content": questions[key]}], 1, drawn, **options)
            except Refused as refusal:
                return {"refused": str(refusal)}
            return {"text": reply.text, "stopped": reply.finish_reason != "length"}

        refusals = 0
        for number, (key, reply) in enumerate(client.each(ask, questions), 1):
            yield key, reply
            if (refusals := refusals + ("refused" in reply)) == number == HOPELESS:
                raise UserError(f"The first {HOPELESS} requests were all refused: {reply['refused']}")


def ask_here(
    config: Labelling, seed: int, model: Source, hardware: Hardware, questions: dict[str, str], scratch: Path
) -> Replies:
    from ..posttrain.answering import answer

    decoding, keys = Decoding(temperature=config.temperature, max_new_tokens=config.max_new_tokens), list(questions)
    for start in range(0, len(keys), LOCAL_BATCH):
        rows = [{"key": k, "prompt": [{"role": "user", "content": questions[k]}]} for k in keys[start:][:LOCAL_BATCH]]
        for row in answer(model, rows, 1, decoding, [seed], hardware, scratch):
            yield row["key"], next(iter(row["samples"]), {"refused": "The question is too long for the model."})


def label(
    documents: Sequence[dict[str, Any]],
    rubric: Rubric,
    labeller: str,
    ask: Callable[[dict[str, str], Path], Replies],
    answers: Answers,
    draft: Draft,
) -> Outcome:
    asked = [rubric.question(document["text"]) for document in documents]
    keys, known = list(map(digest, asked)), answers.known()
    reused = sum(key in known for key in keys)
    if questions := {key: question for key, question in zip(keys, asked, strict=True) if key not in known}:
        update = counting("documents", len(questions))
        with answers.adding() as add:
            for done, (key, reply) in enumerate(ask(questions, draft.scratch), 1):
                known[key] = reply
                if "refused" not in reply:  # A server with a longer context may yet take it.
                    add(key, reply)
                update(done)
    labelled, others = [], []
    for document, reply in zip(documents, map(known.__getitem__, keys), strict=True):
        row = document | {"answer": reply.get("refused") or reply["text"], "labelled_by": "model", "model": labeller}
        if (verdict := None if "refused" in reply else rubric.verdict(reply["text"], reply["stopped"])) is not None:
            labelled.append(row | {rubric.column: verdict})
        else:
            reason = "refused" if "refused" in reply else "unparseable" if reply["stopped"] else "unparseable_cut_off"
            others.append(row | {"reason": reason})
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
    metrics = {"labelled_by": "model", "model": labeller, "earlier_answers": reused, "verdicts": verdicts}
    return {"counts": counts, "metrics": metrics}
