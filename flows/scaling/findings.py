"""What an experiment has found, and the files that show it."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ...core.artifacts import Artifact, Draft, Outcome, Step, digest
from ...core.documents import Counts
from ...core.workspace import Workspace

RUNS, SETTINGS = "runs.csv", "settings.yaml"


@dataclass
class Findings:
    stage: str
    config: dict[str, Any]
    result: dict[str, Any]
    """Its `settings` are a part of a recipe."""
    counts: Counts
    notices: list[str]
    draw: Callable[[Path], None]
    """Writes the plots into a folder."""
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        return {"stage": self.stage, **self.result, "counts": self.counts, "notices": self.notices}


def as_yaml(settings: dict[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.default_flow_style, yaml.width = None, 120
    yaml.dump(settings, text)
    return text.getvalue()


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)


def record(workspace: Workspace, findings: Findings) -> Artifact:
    def work(draft: Draft) -> Outcome:
        for name, rows in findings.tables.items():
            write_csv(draft.path / name, rows)
        if settings := findings.result["settings"]:
            (draft.path / SETTINGS).write_text(as_yaml(settings), encoding="utf-8")
        findings.draw(draft.path)
        return {"counts": findings.counts, "metrics": findings.result, "notices": findings.notices}

    inputs = {"findings": digest(findings.summary(), findings.tables)}
    return workspace.build("tables and plots", Step(findings.stage, 1, findings.config, inputs), work)
