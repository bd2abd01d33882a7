import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

HERDER = str(Path(sysconfig.get_path("scripts"), "herder"))
RULE = """
def has_a_digit(row, response):
    return sum(map(str.isdigit, response)) / 3
"""
RECIPE = """
extends: quickstart
engine: {workers: 2, device: cpu, checkpoint_seconds: 0.1}
tokenizer: {vocabulary: 600}
pretrain:
  model: {layers: 1, width: 32, ffn: 64}
  optimizer: {warmup_steps: 5}
  initial: {tokens: 50K, ramp: [{batch_tokens: 512, length: 32}]}
  long_context: {tokens: 8K, lengths: [64, 128]}
  annealing: {tokens: 8K}
posttrain:
  rounds: 2
  rule: rules.py:has_a_digit
  preferences: {per_round: 200}
  reward: {steps: 30}
  sampling: {k: 3, prompts_per_round: 40}
  sft: {steps: 60, learning_rate: 1e-2}
  dpo: {steps: 30}
  evaluation: {prompts: 20}
"""


class Project:
    """A user's folder with a small whole recipe, and files whose names could shadow herder's."""

    def __init__(self, folder):
        self.folder, self.workspace = folder, folder / "herder-workspace"
        self.results = self.workspace / "results" / "small"
        (folder / "small.yaml").write_text(RECIPE)
        (folder / "rules.py").write_text(RULE)
        for name in ("models.py", "core.py"):
            (folder / name).write_text("raise ImportError")

    def start(self, *arguments):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([HERDER, *arguments], cwd=self.folder, env=environment, **pipes)

    def run(self, *arguments, typed=""):
        process = self.start(*arguments)
        out, errors = process.communicate(typed)
        assert process.returncode == 0, errors
        return out, errors

    def files(self):
        paths = (path for path in self.results.rglob("*") if path.is_file() and ".herder" not in path.parts)
        return {str(path.relative_to(self.results)): path.read_bytes() for path in paths}


@pytest.fixture
def new_project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="package")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.out, project.errors = project.run("run", "small.yaml")
    project.first_files = project.files()
    return project
