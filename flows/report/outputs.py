"""An output that no run is on record for, such as a copy without its workspace, stands in for its own steps."""

from pathlib import Path

from ...core.artifacts import Artifact
from ...models.pretrain.stages import TITLES
from .job import SCALING, Row, Stage


def stages_in(out: Path, manifest: Row) -> list[Stage]:
    kind, stages = manifest["stage"], list[Stage]()

    def add(title: str, kind: str, log: str = "log.jsonl", **values: object) -> None:
        own = {"files": manifest.get("files", {}), **values}
        stages.append(Stage(title, kind, Artifact(out, title), own, log=log))

    if kind == "corpus":
        for name, config in manifest["config"].items():
            if isinstance(config, dict):
                add(name, name, config=config, files={})
    if corpus := manifest.get("corpus"):
        add("documents", "corpus", metrics=corpus, counts=corpus["counts"], notices=corpus["notices"])
    if tokens := manifest.get("tokens") if kind in ("corpus", "recipe") else None:
        add("tokens", "tokens", metrics=tokens)
    if mixes := manifest["metrics"] if kind == "mix" else manifest.get("mix"):
        for phase, metrics in mixes["phases"].items():
            add(phase, "mix", metrics=metrics, files={})
        add("budget", "budget", metrics=mixes["budget"], inputs={phase: phase for phase in mixes["budget"]["budgets"]})
    for metrics in manifest.get("pretraining", ()):
        add(TITLES[metrics["stage"]], "pretrain", f"logs/{metrics['stage']}.jsonl", metrics=metrics)
    if kind not in ("recipe", "mix", "pretrain"):
        # Findings stand at the top of their manifest.
        own = manifest | ({"metrics": manifest} if kind in SCALING else {})
        stages.append(Stage(kind, kind, Artifact(out, ""), own))
    return stages
