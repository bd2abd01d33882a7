"""The stages of `herder export`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step, digest
from ...core.batches import deal, rows_of
from ...core.documents import tally
from ...core.errors import UserError
from ...core.inputs import find_folder, find_model
from ...core.jsonl import write_jsonl
from ...core.lineage import Entry
from ...core.recipe.posttrain import Export
from ...core.recipe.training import Sampling
from ...core.storage import read_json
from ...core.workspace import Workspace
from ..steps import model_step
from .card import model_card

ADAPTER = "adapter_config.json"


class About(NamedTuple):
    """What the card tells."""

    name: str
    lineage: list[Entry]
    rounds: dict[str, Any] | None = None
    check: Artifact | None = None


def find_adapter(name: str, base: str | None) -> tuple[Source, Source] | None:
    """If the folder is a PEFT adapter: that, and its base model."""
    if not Path(name, ADAPTER).is_file():
        if base:
            raise UserError(f"--base is for an adapter, and {name} has no {ADAPTER}.")
        return None
    try:
        base = base or read_json(Path(name, ADAPTER))["base_model_name_or_path"] or ""
        return find_folder(name, "adapter"), find_model(base)
    except (UserError, ValueError, KeyError) as error:
        raise UserError(f"The base model of {name} was not found, so name it with --base. {error}") from None


def merge(workspace: Workspace, adapter: Source, base: Source) -> Artifact:
    def work(draft: Draft) -> Outcome:
        from .weights import merge_adapter

        merge_adapter(base, adapter, draft.path / "model")
        return {}

    return workspace.build("merge LoRA", Step("merged", 1, inputs={"model": base.key, "adapter": adapter.key}), work)


def check_fp8(
    workspace: Workspace,
    config: Export,
    decoding: Sampling,
    model: Source,
    reward: Source,
    prompts: Artifact,
    seed: int,
) -> Artifact:
    settings = config.keyed() | {"decoding": decoding.keyed("server"), "seed": seed}
    step, hardware = model_step(workspace, "fp8-check", settings, model=model, reward=reward, prompts=prompts)

    def work(draft: Draft) -> Outcome:
        from ..ranks import spread
        from .comparison import compare_rewards, sample_both

        asked = deal(rows_of([prompts], "train"), config.prompts, 1, f"fp8 {seed}")
        job = partial(sample_both, model, config.fp8_format, asked, decoding, seed)
        [rows] = spread(job, model, replace(hardware, ranks=1))
        metrics = compare_rewards(reward, rows, hardware)
        write_jsonl(draft.path / "comparison.jsonl", rows)
        return {"counts": tally(metrics["prompts"], {"too_long": len(asked) - metrics["prompts"]}), "metrics": metrics}

    return workspace.build("rewards before and after FP8", step, work)


def export(workspace: Workspace, model: Source, fp8: str | None, about: About) -> Artifact:
    """`fp8` is the format, or None to leave the weights as they are."""

    def work(draft: Draft) -> Outcome:
        from .weights import write_weights

        metrics = write_weights(model, fp8, draft.path / "model") | ({"rewards": check.metrics} if check else {})
        card = model_card(about.name, about.lineage, about.rounds, metrics)
        (draft.path / "model" / "README.md").write_text(card, encoding="utf-8")
        return {"metrics": metrics, "counts": check.counts} if check else {"metrics": metrics}

    check = about.check
    inputs = {"model": model.key, "check": check and check.key, "card": digest(about.lineage, about.rounds)}
    return workspace.build("export", Step("export", 1, {"fp8": fp8, "name": about.name}, inputs), work)
