"""Each guide is followed as it is written, on tiny inputs. Only its first recipe is changed, by a layer over it."""

import csv
import io
import json
import os
import random
import re
import shlex
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from herder.cli.main import main
from herder.core.example import task
from herder.flows.dashboard.server import prefect_server

GUIDES = Path(__file__).resolve().parents[1] / "docs" / "guides"
ENGINE = "engine: {runner: FnApiRunner, device: cpu, settle_seconds: 0}\n"
# The stories below are all of one pattern, which these rules would drop.
LENIENT = "corpus: {heuristics: {gopher: null}}\n"
WHO = ["farmer", "teacher", "doctor", "sailor", "painter", "child", "driver", "baker", "writer", "neighbour", "king"]
DID = ["walked", "returned", "travelled", "hurried", "wrote", "pointed", "came", "drove", "looked", "moved", "went"]
WHERE = ["river", "market", "garden", "village", "station", "library", "harbour", "forest", "school", "bridge", "hill"]


def story(chance):
    def sentence():
        who, did, where, other, then = (chance.choice(words) for words in (WHO, DID, WHERE, WHO, DID))
        return f"The {who} {did} to that {where} with {chance.randrange(2, 99)} friends and some {other} {then} away."

    return "\n".join(" ".join(sentence() for _ in range(2)) for _ in range(4))


def write_warc(path, pages, chance):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        writer = WARCWriter(file)
        for page in pages:
            body = "".join(f"<p>{line}</p>" for line in story(chance).splitlines())
            headers = StatusAndHeaders("200 OK", [("Content-Type", "text/html")], "HTTP/1.1")
            html = io.BytesIO(f"<html><body><article>{body}</article></body></html>".encode())
            url = f"https://example.org/{page}"
            writer.write_record(writer.create_warc_record(url, "response", html, http_headers=headers))


def manifest(folder):
    return json.loads(Path(folder, "manifest.json").read_text("utf-8"))


def serve_until_ready(words):
    command = [Path(sysconfig.get_path("scripts"), words[0]), *words[1:]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        printed = ""
        while "Ctrl-C" not in printed and (line := server.stdout.readline()):
            printed += line
        server.send_signal(signal.SIGTERM)
    return printed


@pytest.fixture(scope="module")
def prefect(tmp_path_factory):
    """One server for all runs, each of which would otherwise start its own."""
    with prefect_server(tmp_path_factory.mktemp("prefect")) as address:
        yield address()


@pytest.fixture
def follow(prefect, tmp_path, monkeypatch, capsys):
    """Save a guide's recipes, and run its commands and its Python. Return what each printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_API_URL", prefect)

    def run(line):
        words = shlex.split(line)
        if words[:2] == ["herder", "serve"]:
            return serve_until_ready(words)
        status = main(words[1:]) if words[0] == "herder" else subprocess.call(words)
        out, errors = capsys.readouterr()
        assert status == 0, f"{line}\n{errors}"
        return out + errors

    def follow_guide(name, smaller):
        printed = {}
        for kind, text in re.findall(r"^```(\w*)\n(.*?)^```", (GUIDES / name).read_text("utf-8"), re.M | re.S):
            if kind == "yaml":
                path = Path(text.splitlines()[0].removeprefix("# "))
                if not Path("as-written.yaml").exists():
                    Path("as-written.yaml").write_text(text)
                    text = f"extends: as-written.yaml\n{ENGINE}{smaller}"
                path.write_text(text)
            elif kind == "csv":
                Path("pairs.csv").write_text(text + Path("pairs.csv").read_text())
            elif kind == "sh":
                for line in text.splitlines():
                    printed.setdefault(line.split()[1], []).append(run(line))
            elif kind == "python":
                exec(text, {})
                printed["python"] = [capsys.readouterr().out]
        return printed

    return follow_guide


def test_there_is_no_guide_that_is_not_followed():
    assert [page.name for page in GUIDES.glob("*.md") if f'"{page.name}"' not in Path(__file__).read_text()] == []


def test_a_weekly_corpus(follow, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    write_warc(Path("crawl/week-1.warc.gz"), ["about", *range(29)], chance := random.Random(0))
    write_warc(Path("incoming/week-2.warc.gz"), range(29, 39), chance)
    smaller = "tokenizer: {vocabulary: 300}\npublish: {checks: {min_documents: 10}}"
    printed = follow("weekly-corpus.md", LENIENT + smaller)
    assert "Published" not in printed["run"][0] and "estimated" in printed["plan"][0]
    assert Path("report.html").exists() and "was kept" in printed["why"][0]
    first, second = (manifest(f"corpora/web/{name}")["corpus"] for name in ("v0001", "v0002"))
    assert (first["counts"]["read"], second["counts"]["read"]) == (30, 40)
    assert printed["python"][0].startswith(f"{first['counts']['kept']} https://example.org/")
    assert os.readlink("corpora/web/latest") == "v0002"
    assert "0 3 * * MON (Europe/Berlin)" in printed["serve"][0]


def test_post_training_on_your_preferences(follow, base):
    # A folder comes before a model of the same name on the hub.
    Path("HuggingFaceTB").mkdir()
    Path("HuggingFaceTB/SmolLM2-135M-Instruct").symlink_to(base)
    answers = {row["prompt"]: row["completion"] for row in task.dialogs()}
    with open("pairs.csv", "w", newline="") as file:
        csv.writer(file).writerows([prompt, answer, "No."] for prompt, answer in list(answers.items())[:28])
    smaller = """posttrain:
      rounds: 1
      preferences: {per_round: 18}
      sft: {steps: 15, batch_size: 4, learning_rate: 1e-2}
      sampling: {k: 2, prompts_per_round: 4, max_new_tokens: 24}
      evaluation: {max_new_tokens: 8}"""
    printed = follow("preferences.md", smaller)
    assert "How do I reset my password?" in printed["dpo"][0]
    assert re.search(r"^prompts +6 +reward", printed["eval"][0], re.M)
    assert [own["pairs"] for own in manifest("chat")["post_training"]["rounds"][1:]] == [18]
    assert "pairs.csv" in Path("shipped/model/README.md").read_text("utf-8")


def test_pretraining_sized_by_a_sweep(follow):
    chance = random.Random(0)
    Path("texts").mkdir()
    Path("texts/stories.jsonl").write_text("".join(json.dumps({"text": story(chance)}) + "\n" for _ in range(200)))
    Path("unseen.txt").write_text(story(chance))
    # Runs this short lie on no parabola, but Chinchilla's formula can be fitted to any.
    smaller = """scaling:
      budget: 3e9
      validation_tokens: 1024
      sweep: {budgets: [1e9, 1.5e9], sizes: 3, extra_sizes: 0, check: null}
      fit: {method: parametric, resamples: 0}"""
    printed = follow("pretraining.md", LENIENT + smaller)
    assert re.search(r"corpus · tokens +cached", printed["plan"][0])
    assert sum(stage["flops"] for stage in manifest("base")["pretraining"]) == pytest.approx(3e9, rel=0.05)
    assert "bits_per_byte" in printed["eval"][0] and Path("sweep/law.svg").exists()
