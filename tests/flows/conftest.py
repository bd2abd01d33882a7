import json
import os
import random
import shutil
import subprocess
import sysconfig
import time
from pathlib import Path

import pytest

HERDER = str(Path(sysconfig.get_path("scripts"), "herder"))
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-3d-apis"]
WORDS = {
    "en": "the of and to in that was for with they would there about which water house river garden morning school",
    "de": "der die und nicht ist auch wird nach einem über zwischen Wasser Haus Fluss Garten Morgen Schule sehr schön",
}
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

    def start(self, *arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT")} | variables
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


@pytest.fixture(scope="session")
def make_project():
    return Project


@pytest.fixture(scope="session")
def write_pages():
    """Write a file of distinct documents, as if an hour ago."""

    def write(path, count=20, language="en", words=80):
        chance = random.Random(path.name)
        texts = (" ".join(chance.choices(WORDS[language].split(), k=words)) for _ in range(count))
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(json.dumps({"id": f"{path.stem}-{n}", "text": t}) + "\n" for n, t in enumerate(texts)))
        os.utime(path, (time.time() - 3600,) * 2)

    return write


@pytest.fixture(scope="module")
def page():
    """A page in Chromium."""
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()


@pytest.fixture
def new_project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="package")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.out, project.errors = project.run("run", "small.yaml")
    project.first_files = project.files()
    return project
