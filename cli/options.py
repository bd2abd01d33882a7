"""From a command's options to a recipe and a workspace, and from its artifacts to its output."""

import json
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..core.artifacts import Artifact
from ..core.errors import UserError, plain_errors
from ..core.inputs import lies_in
from ..core.publish import claim, publish, with_sizes
from ..core.recipe.load import load_recipe, nested
from ..core.recipe.schema import Recipe
from ..core.storage import place
from ..core.workspace import Workspace
from ..pipelines.engine.runners import prepare
from . import display


def overrides_from(options: Namespace, settings: dict[str, Any] | None = None) -> list[str | dict[str, Any]]:
    """The settings that the command's own options give, then `--set`. None means not given."""
    engine = {f"engine.{name}": getattr(options, name, None) for name in ("workers", "device")}
    overrides = [nested(key, value) for key, value in (engine | (settings or {})).items() if value is not None]
    return [*overrides, *options.set]


def recipe_from(options: Namespace, settings: dict[str, Any] | None = None) -> Recipe:
    return load_recipe(options.recipe, overrides_from(options, settings))


def keep_inputs(options: Namespace) -> None:
    """Publishing replaces an earlier output, which may be the model or the corpus that this command reads."""
    named = [getattr(options, name, None) for name in ("model", "reward", "corpus", "runs")]
    for name in filter(None, [*named, *getattr(options, "models", [])]):
        if options.out and Path(name).exists() and lies_in(name, place(options.out)):
            raise UserError(f"The results would replace their own input, {name}. Name another folder for them.")


@contextmanager
def workspace_for(options: Namespace, recipe: Recipe) -> Iterator[Workspace]:
    keep_inputs(options)
    with ExitStack() as stack:
        private = claim(place(options.out)) if options.out else stack.enter_context(tempfile.TemporaryDirectory())
        workspace = Workspace(options.workspace or private, recipe.engine, options.out)
        workspace.claim.values["command"] = options.command
        stack.enter_context(plain_errors(workspace.root, workspace.out))
        stack.enter_context(workspace)
        if "inputs" in options and recipe.engine.workers and not workspace.artifacts.exists():
            prepare(recipe.engine)  # There is work for sure, so the workers load while the inputs are looked at.
        yield workspace


def report(options: Namespace, result: dict[str, Any], show: Callable[[dict[str, Any]], None]) -> None:
    if options.json:
        print(json.dumps(result))
    else:
        show(result)


def hand_over(options: Namespace, manifest: dict[str, Any], files: dict[str, Path]) -> dict[str, Any]:
    """Publish the files if there is an `--out`, and return the manifest with their sizes."""
    manifest = with_sizes(manifest, files)
    if options.out:
        publish(place(options.out), manifest, files, place(options.workspace) if options.workspace else None)
    return manifest


def deliver(options: Namespace, artifact: Artifact, files: dict[str, Path] | None = None, **more: Any) -> None:
    """Publish a stage's result in `--out`, and print it."""
    manifest = hand_over(options, artifact.manifest | more, artifact.files() if files is None else files)
    report(options, manifest, lambda _: display.stage(manifest, options.out))
