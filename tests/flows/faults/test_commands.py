"""Whole commands, as programs, that meet a full disk, a signal, another run, or a library that quotes secrets."""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from herder.cli.main import main

RULES = """
import logging, os, pathlib, time

def fill(id):
    if pathlib.Path("armed").exists():
        with open("disk/ballast", "ab", buffering=0) as file:
            file.write(bytes(1 << 26))

def stall(id):
    pathlib.Path("stalled").touch()
    time.sleep(600)

def leak(source):
    told = [os.environ[name] for name in os.environ if "s3cret" in os.environ[name]] + [pathlib.Path("url").read_text()]
    logging.warning("Asking with %s", told)
    if source.startswith("b"):
        raise ConnectionError(told)
"""
WRITERS = """
import pathlib, sqlite3
import numpy, pyarrow, safetensors.torch, tokenizers, torch
from herder.core.artifacts import Step
from herder.core.errors import DiskFull
from herder.core.parquet import write_table
from herder.core.workspace import Workspace

noise = torch.rand(2_000_000)
words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a" * (1 << 23): 0}))

def database(path):
    with sqlite3.connect(path) as connection:
        connection.execute("create table big as select zeroblob(8000000)")

for write in (
    lambda path: write_table(path, pyarrow.table({"noise": noise.numpy()}), compression=None, use_dictionary=False),
    lambda path: safetensors.torch.save_file({"noise": noise}, path),
    lambda path: torch.save(noise, path),
    lambda path: numpy.save(path, noise.numpy()),
    lambda path: words.save(str(path)),
    database,
):
    try:
        with Workspace("disk/work") as workspace:
            workspace.build("writing", Step("big", 1), lambda draft: write(draft.path / "file"))
    except DiskFull as error:
        print(error)
    for path in pathlib.Path("disk").glob("work/artifacts/big/*.draft/file*"):
        path.unlink()
"""
KEYS = ["OPENAI_API_KEY", "HF_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "WANDB_API_KEY", "PREFECT_API_KEY"]
IN_PROCESS = "--set=engine.runner=FnApiRunner"


@pytest.fixture
def place(new_place):
    """With two files of documents, and a recipe for each filter."""
    place = new_place()
    (place.folder / "rules.py").write_text(RULES)
    for part in "ab":
        rows = [{"id": f"{part}{n}", "text": f"Page {n} of part {part} tells of a river."} for n in range(5)]
        (place.folder / f"{part}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name in ("fill", "stall", "leak"):
        corpus = dict.fromkeys(["dedup", "heuristics", "quality"]) | {"language": {"min_score": 0}}
        corpus |= {"inputs": ["a.jsonl", "b.jsonl"], "filters": f"rules.py:{name}", "reading": {"split_bytes": 100}}
        (place.folder / f"{name}.yaml").write_text(json.dumps({"corpus": corpus, "engine": {"workers": 1}}))
    return place


def full_disk(place, workspace="disk/work"):
    root = place.folder / workspace
    return (
        f"The disk that holds {root} is full. Finished work is kept: "
        f"make room, perhaps with `herder gc --workspace {root}`, and run the command again."
    )


def test_each_librarys_way_to_fail_on_a_full_disk_gives_the_one_message(place, small_disk):
    (small_disk(place) / "ballast").write_bytes(bytes(60 << 20))
    said = subprocess.check_output([*place.prefix, sys.executable, "-c", WRITERS], text=True)
    assert said.splitlines() == [full_disk(place)] * 6


@pytest.mark.parametrize(
    "command",
    ["corpus a.jsonl b.jsonl --recipe fill.yaml", pytest.param("run fill.yaml", marks=pytest.mark.slow)],
)
def test_a_disk_that_fills_under_a_worker_is_named_and_the_run_goes_on_once_there_is_room(place, small_disk, command):
    disk, run = small_disk(place), [*command.split(), "--out", "out", "--workspace", "disk/work", "--json"]
    (place.folder / "armed").touch()
    errors = place.run(*run, status=2)[1]
    assert errors.splitlines()[2:] == [f"herder: {full_disk(place)}"] and not place.left_behind()
    assert "can go" in place.run("gc", "--workspace", "disk/work", "--yes")[0]
    (place.folder / "armed").unlink()
    (disk / "ballast").unlink()
    out, errors = place.run(*run, IN_PROCESS)
    assert "cached" in errors.splitlines()[0] and '"counts": {"read": 10, "kept": 10, "dropped": {}}' in out


@pytest.mark.slow
def test_a_whole_run_that_fills_its_disk_again_and_again_ends_in_the_unbroken_result(finished, place, small_disk):
    disk, run = small_disk(place), ["run", finished.folder / "small.yaml", "--workspace", "disk/work"]
    for pattern in (
        "prefect/prefect.db",
        "artifacts/dedup/*.draft",
        "artifacts/pretrain/*.draft/.scratch/checkpoints/step-*/place.json",
        "artifacts/reward/*.draft/.scratch/whole-*",
    ):
        place.await_file(process := place.start(*run), pattern, disk / "work")
        with (disk / "ballast").open("wb", buffering=0) as ballast:
            while process.poll() is None:  # What a run deletes would give it room again.
                with suppress(OSError):
                    ballast.write(bytes(1 << 26))
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=0.1)
        errors = process.communicate()[1]
        assert process.returncode == 2 and "Traceback" not in errors and not place.left_behind(), errors
        assert errors.splitlines()[-1].startswith(f"herder: The disk that holds {place.folder}/disk/work is full.")
        (disk / "ballast").unlink()
    place.run(*run)
    assert place.results("small", disk / "work") == finished.first_files


@pytest.mark.slow
def test_two_runs_at_once_both_end_in_the_result_of_one_alone(finished, place):
    run = ["run", finished.folder / "small.yaml"]
    for process in [place.start(*run), place.start(*run)]:
        errors = process.communicate()[1]
        assert process.returncode == 0 and "damaged" not in errors and "Traceback" not in errors, errors
    assert place.results("small") == finished.first_files and not place.left_behind()


@pytest.mark.parametrize(
    "command",
    ["corpus a.jsonl --out out --recipe stall.yaml", pytest.param("run stall.yaml", marks=pytest.mark.slow)],
)
def test_sigterm_ends_a_command_and_its_busy_worker_and_all_have_stayed_on_loopback(place, command):
    place.watch_network()
    place.await_file(process := place.start(*command.split()), "stalled", place.folder)
    next(own for own in place.processes() if own.name() == "herder").terminate()
    errors = process.communicate(timeout=120)[1]
    assert errors.splitlines()[2:] == ["herder: stopped. The same command goes on from here."]
    assert process.returncode == 143 and not place.left_behind()
    assert {json.loads(path.read_text())["state"] for path in place.workspace.glob("runs/*.json")} <= {"interrupted"}
    assert {"127.0.0.1"} <= place.addresses() <= {"127.0.0.1", "::1"}


def test_a_model_server_ends_when_the_command_that_started_it_is_killed(place):
    server = [sys.executable, "-m", "http.server", "--bind", "{host}", "{port}"]
    program = f"from herder.core.serving import serve\nwith serve({server}, ''): input('ready')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=place.folder, **pipes) as process:
        assert process.stdout.read(5) == b"ready" and any("http.server" in own.cmdline() for own in place.processes())
        process.kill()
    assert not place.left_behind()


@pytest.fixture
def signed(place):
    """The URL of a file in the place, with a login and a signature."""

    class Files(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=place.folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield lambda name: f"http://ann:s3cret-login@127.0.0.1:{server.server_port}/{name}?X-Amz-Signature=s3cret-sig"
        server.shutdown()


def leaks(place, *given):
    """The files that herder has written and that hold a secret. The word is in them all."""
    files = [path for path in place.folder.rglob("*") if path.is_file() and path.name not in ("rules.py", *given)]
    return [path for path in files if b"s3cret" in path.read_bytes()]


@pytest.mark.slow
def test_no_secret_of_a_failing_run_reaches_its_log_record_database_or_report(place, signed):
    place.environment |= {name: f"s3cret-{number}" for number, name in enumerate(KEYS)}
    (place.folder / "url").write_text(signed("a.jsonl"))
    inputs = f"--set=corpus.inputs={json.dumps([signed('a.jsonl'), signed('b.jsonl')])}"
    out, errors = place.run("run", "leak.yaml", inputs, IN_PROCESS, status=2)
    assert "ConnectionError: ['***'" in errors and "s3cret" not in out + errors
    assert any(b"ConnectionError" in path.read_bytes() for path in place.workspace.glob("prefect/prefect.db*"))
    assert any(b"Asking with" in path.read_bytes() for path in place.workspace.rglob("done/*.json"))
    place.run("report", "--page", "report.html")
    assert "ConnectionError" in (place.folder / "report.html").read_text() and not leaks(place, "url")


def test_no_secret_reaches_an_output_or_a_message(place, signed, model_server, monkeypatch, capsys):
    monkeypatch.chdir(place.folder)
    monkeypatch.setenv("JUDGE", "s3cret-key")
    url, seen = model_server(lambda _: (200, {"choices": [{"message": {"content": "Score: 3"}}]}))
    url = f"{url.replace('//', '//ann:s3cret-login@')}?api-key=s3cret-query"
    label = [
        "classifier",
        "label",
        "--model",
        "judge",
        "--url",
        url,
        "--set=classifier.label.server.key_variable=JUDGE",
    ]
    assert main([*label, signed("a.jsonl"), "--out", "labels", IN_PROCESS]) == 0
    assert seen[0]["key"] == "Bearer s3cret-key" and (place.folder / "labels/manifest.json").exists()
    assert main(["report", "labels", "--page", "report.html"]) == 0
    assert main([*label, signed("absent.jsonl"), "--out", "none"]) == 2
    assert main(["status", "--workspace", "unknown://ann:s3cret-login@host/work"]) == 2
    assert "s3cret" not in "".join(capsys.readouterr()) and not leaks(place)


@pytest.mark.slow
def test_the_login_of_a_prefect_server_is_not_shown(place, signed):
    place.environment["PREFECT_API_URL"] = signed("api").partition("?")[0]
    errors = place.start("run", "fill.yaml", IN_PROCESS).communicate()[1]
    assert "PREFECT_API_URL" in errors and "s3cret" not in errors and not leaks(place)
