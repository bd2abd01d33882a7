"""`herder pretrain`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..core.artifacts import MANIFEST
from ..core.errors import UserError
from ..core.inputs import find_model, find_tokens
from ..core.lineage import trace
from ..core.storage import read_json
from ..flows.pretrain import pretraining
from ..models.parallel.launchers import joining
from ..pipelines.tokens.stages import weigh_mix
from .options import deliver, recipe_from, workspace_for


def pretrain_command(options: Namespace) -> None:
    with joining() as leading:
        if leading:
            lead(options)


def lead(options: Namespace) -> None:
    settings: dict[str, Any] = {}
    if options.mix:
        manifest = Path(options.mix) / MANIFEST
        if not manifest.is_file() or read_json(manifest).get("stage") != "mix":
            raise UserError(f"{options.mix} is not the output of `herder mix`.")
        settings["mix"] = read_json(manifest)["config"]
    recipe, tokens = recipe_from(options, settings), find_tokens(options.corpus)
    with workspace_for(options, recipe) as workspace:
        done = pretraining(workspace, recipe, tokens, weigh_mix(workspace, recipe.mix, tokens))
        files = done[-1].files("model/")
        for stage in done:
            files[f"logs/{stage.metrics['stage']}.jsonl"] = stage.path / "log.jsonl"
            files |= stage.files("logs/")
        start = find_model(recipe.pretrain.start) if recipe.pretrain and recipe.pretrain.start else None
        lineage = trace(workspace.visits, done[-1], [tokens, start])
        deliver(options, done[-1], files, pretraining=[stage.metrics for stage in done], lineage=lineage)
