"""The dialogs that a round's SFT learns from."""

from collections import defaultdict

from ...core.artifacts import Artifact, Source
from ...core.batches import mix_dialogs
from ...core.workspace import Workspace
from ...models.curate.stages import curate_dialogs
from ...models.synthetic.stages import synthesise
from .state import PostTraining

Parts = dict[str, list[Artifact]]


def write_synthetic(workspace: Workspace, run: PostTraining) -> Parts:
    """A source that names no model takes the best so far, and so starts in round 1."""
    parts: Parts = defaultdict(list)
    for config, material in zip(run.settings.synthetic, run.files.material, strict=True):
        if config.model or run.number:
            writer, number = (None, 1) if config.model else (run.best.policy.model, run.number)
            made = synthesise(workspace, config, material, writer, run.data.checks, number, run.seed)
            parts[config.name].append(made)
    return dict(parts)


def gather_dialogs(workspace: Workspace, run: PostTraining, written: Parts, reward: Source | None) -> list[Artifact]:
    """The files' dialogs, and those that models have `written` in this round and in earlier ones."""
    config = run.settings
    by_name: dict[str, dict[str, Artifact]] = defaultdict(dict)
    rounds = [*(past.written for past in run.rounds), written]
    kept = config.sampling.keep_rounds
    for own in rounds[-kept:] if kept else rounds:
        for name, artifacts in own.items():
            by_name[name] |= {artifact.key: artifact for artifact in artifacts}
    parts = {name: [artifact] for name, artifact in run.files.dialogs.items()}
    for name, by_key in by_name.items():
        made = list(by_key.values())
        if config.curation:
            with workspace.titled(name):
                made = [curate_dialogs(workspace, config.curation, made, reward, run.config.judge)]
        parts[name] = parts.get(name, []) + made
    if config.mix:
        return [mix_dialogs(workspace, parts, config.mix, run.seed)]
    return [artifact for artifacts in parts.values() for artifact in artifacts]
