"""The stages that read what a synthetic source works from, and write its dialogs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.batches import deal, rows_of
from ...core.chat import Message
from ...core.dialogs import BadLayout, Row, columns, user
from ...core.documents import tally
from ...core.imports import Layout, import_prompts
from ...core.inputs import Function
from ...core.jsonl import write_jsonl
from ...core.recipe.dialogs import Synthetic
from ...core.recipe.evaluation import Sandbox
from ...core.workspace import Workspace
from ..evaluate.layouts import layout_for
from ..judge.asking import ChatModel, Said
from ..verify.sandbox import require_sandbox
from . import writing

TITLES = {"teacher": "teacher's dialogs", "code": "revised code", "documents": "questions on documents"}


class Checks(NamedTuple):
    rule: Function | None
    sandbox: Sandbox


def read_document(row: Row) -> Row:
    text = next((value for name, value in row.items() if str(name).strip().lower() == "text"), None)
    if not isinstance(text, str):
        raise BadLayout(f'"text" is missing. {columns(row)}')
    return {"prompt": user(text)}


def import_material(workspace: Workspace, config: Synthetic, rule: str | None = None, **options: Any) -> Artifact:
    """`options` are those of `import_prompts`."""
    if config.kind == "code":
        require_sandbox()
    layouts = {"teacher": layout_for(rule if config.gate else None), "code": layout_for("code")}
    layout = layouts.get(config.kind, Layout("documents", read_document))
    return import_prompts(workspace, config.files, layout=layout, **options)


def synthesise(
    workspace: Workspace,
    config: Synthetic,
    material: Artifact,
    writer: Source | None,
    checks: Checks,
    number: int = 1,
    seed: int = 0,
) -> Artifact:
    """Round `number`'s share of the material. The `writer` stands in for a model that the config does not name."""
    rule = checks.rule if config.gate else None

    def chat(attempt: int) -> ChatModel:
        name = writer.path if writer else config.model or ""
        return ChatModel(workspace, name, config.server, config, seed + attempt)

    def work(draft: Draft) -> Outcome:
        def ask(conversations: Sequence[list[Message]], attempt: int) -> list[Said]:
            return chat(attempt).ask(conversations, draft.scratch)

        def share(items: Sequence[Any]) -> list[Any]:
            return deal(items, config.count or len(items), number, f"{config.name} {seed}")

        rows = rows_of([material], "train")
        if config.kind == "documents":
            texts = [text for row in rows for text in writing.cut_words(row["prompt"][0]["content"], config.words)]
            written = writing.question_documents(ask, share(texts), config)
        elif config.kind == "code":
            written = writing.revise_code(ask, share(rows), config, checks.sandbox)
        else:
            written = writing.teach(ask, share(rows), config, rule)
        write_jsonl(draft.path / "dialogs.jsonl", dialogs := [own for own in written if isinstance(own, dict)])
        metrics = {
            "written_by": "the best model so far" if writer else chat(0).name,
            "at_a_later_attempt": sum(own.get("attempts", 1) > 1 for own in dialogs),
        }
        return {"counts": tally(len(dialogs), Counter(w for w in written if isinstance(w, str))), "metrics": metrics}

    settings = config.keyed("server") | {"round": number, "seed": seed}
    settings["sandbox"] = checks.sandbox.keyed() if config.kind == "code" else None
    inputs = {"material": material.key, "model": (writer or chat(0)).key, "rule": rule and rule.key}
    return workspace.build(TITLES[config.kind], Step("synthetic", 1, settings, inputs), work)
