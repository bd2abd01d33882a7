"""The corpus side's cases for `everything.py`."""

import json
import shutil
import threading
from collections.abc import Callable
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import made_inputs as made
from bench import Bench, Case, Run
from commands import HERDER, TOKENIZER, measured

CORPUS = ["--languages", "en", "--tokenizer", TOKENIZER]
RECIPE = "corpus: {{inputs: ['{}'], language: {{keep: [en]}}}}\ntokenizer: {{name: " + TOKENIZER + "}}\n"
CURATE = """
import sys
from herder.core.recipe.corpus import Corpus
from herder.core.workspace import Workspace
from herder.pipelines.stages import curate

if __name__ == "__main__":
    with Workspace("work") as workspace:
        curate(workspace, Corpus(inputs=[sys.argv[1]]))
"""
EXTRACT_PAGE = """
import sys
from pathlib import Path
from warcio import ArchiveIterator
from herder.core.recipe.reading import Extraction
from herder.pipelines.extract import extract_page

with min(Path(sys.argv[1]).iterdir()).open("rb") as file:
    for record in ArchiveIterator(file):
        extract_page(record.content_stream().read(), "utf-8", Extraction())
"""
WHY = """
import sys
from herder.pipelines.why import why

why(sys.argv[1], sys.argv[2])
"""
MIXTURE = """
import sys
from herder.core.mix import Mixture

data = Mixture(sys.argv[1], sys.argv[2], seed=0).sequences(length=8192)
for step in range(int(sys.argv[3])):
    data.batch(step, sequences=64)
"""


class Grader(BaseHTTPRequestHandler):
    """A chat server that answers at once, so that the time is herder's alone."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        question = self.rfile.read(int(self.headers["Content-Length"]))
        answer = json.dumps({"choices": [{"message": {"content": f"Score: {len(question) % 6}"}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_: object) -> None:
        pass


@cache
def grader_url() -> str:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Grader)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def count(bench: Bench) -> int:
    return bench.pick(100, 2000, 20_000)


def on_pages(command: Callable[[Bench], list[object]]) -> Case:
    return lambda bench: Run(f"{count(bench):,} pages", command(bench))


def on_texts(command: Callable[[Bench], list[object]]) -> Case:
    return lambda bench: Run(f"{count(bench):,} texts", command(bench))


def pages(bench: Bench) -> Path:
    return made.crawl(bench, count(bench))


def texts(bench: Bench) -> Path:
    return made.documents(bench, count(bench))


def recipe(bench: Bench) -> Path:
    folder = pages(bench)
    return bench.once(f"{folder.name}.yaml", lambda path: path.write_text(RECIPE.format(folder)))


def workspace(bench: Bench) -> Path:
    """That of the recipe, once it has run."""
    return bench.once(f"work-{count(bench)}", lambda path: measured(HERDER, "run", recipe(bench), "--workspace", path))


def built_corpus(bench: Bench) -> Path:
    return workspace(bench) / "results" / recipe(bench).stem


def copied_workspace(bench: Bench) -> Path:
    """For a command that changes it."""
    return shutil.copytree(workspace(bench), bench.folder / "work", symlinks=True)


def herder(command: str, *arguments: object) -> list[object]:
    return [HERDER, *command.split(), *arguments]


def stage(command: str, *arguments: object) -> list[object]:
    return herder(command, *arguments, "--out", "out")


def init(bench: Bench) -> Run | None:
    return bench.pick(Run("A preset", herder("init")), None, None)


def plan_preset(bench: Bench) -> Run:
    preset = bench.pick("quickstart", "llama3-8b", "llama3-405b-cluster")
    return Run(f"`{preset}`", herder("plan", preset))


def rebuild(bench: Bench) -> list[object]:
    inputs = pages(bench), made.next_crawl(bench, count(bench))
    return stage("corpus", *inputs, *CORPUS, "--workspace", copied_workspace(bench))


def collect_garbage(bench: Bench) -> list[object]:
    """After a threshold has changed."""

    def make(path: Path) -> None:
        shutil.copytree(workspace(bench), path, symlinks=True)
        measured(*herder("run", recipe(bench), "--workspace", path, "--set", "corpus.heuristics.min_words=80"))

    shutil.copytree(bench.once(f"superseded-{count(bench)}", make), bench.folder / "work", symlinks=True)
    return herder("gc", "--workspace", "work", "--yes")


def label(bench: Bench) -> Run:
    asked = count(bench) // 2
    options = ["--model", "grader", "--url", grader_url(), "--documents", asked]
    return Run(f"{asked:,} of {count(bench):,} texts", stage("classifier label", texts(bench), *options))


def train(bench: Bench) -> Run:
    labels = count(bench) // 2
    return Run(f"{labels:,} labels", stage("classifier train", "--data", made.scored_documents(bench, labels)))


def extract_page(bench: Bench) -> Run:
    return Run(f"{count(bench) // made.FILES:,} pages", bench.script(EXTRACT_PAGE, pages(bench)))


def mixture(bench: Bench) -> Run:
    mix, steps = bench.output(f"mix-{count(bench)}", "mix", built_corpus(bench)), bench.pick(1, 20, 200)
    return Run(f"{steps / 2:g}M tokens", bench.script(MIXTURE, mix / "initial", built_corpus(bench) / "tokens", steps))


def last_url(bench: Bench) -> str:
    return made.url_of(count(bench) - 1)


TITLE = "Corpora"
CASES: dict[str, Case] = {
    "`init`": init,
    "`plan` of a preset": plan_preset,
    "`plan` of a built recipe": on_pages(lambda b: herder("plan", recipe(b), "--workspace", workspace(b))),
    "`run` or `run_recipe()`, of a corpus": on_pages(lambda b: herder("run", recipe(b))),
    "`run`, all cached": on_pages(lambda b: herder("run", recipe(b), "--workspace", workspace(b))),
    "`status`": on_pages(lambda b: herder("status", "--workspace", workspace(b))),
    "`report`": on_pages(lambda b: herder("report", "--workspace", workspace(b))),
    "`gc`": on_pages(collect_garbage),
    "`extract`": on_pages(lambda b: stage("extract", pages(b))),
    "`dedup`": on_texts(lambda b: stage("dedup", texts(b))),
    "`corpus`": on_pages(lambda b: stage("corpus", pages(b), *CORPUS)),
    "`corpus`, with 10% more files": on_pages(rebuild),
    "`why`": on_pages(lambda b: herder("why", last_url(b), "--in", built_corpus(b))),
    "`classifier label`": label,
    "`classifier train`": train,
    "`classifier score`": on_texts(lambda b: stage("classifier score", texts(b), "--top", 0.25)),
    "`tokenizer`": on_texts(lambda b: stage("tokenizer", texts(b))),
    "`mix`": on_pages(lambda b: stage("mix", built_corpus(b))),
    "`curate()`": on_texts(lambda b: b.script(CURATE, texts(b))),
    "`extract_page()`": extract_page,
    "`why()`": on_pages(lambda b: b.script(WHY, last_url(b), built_corpus(b))),
    "`Mixture`": mixture,
}
