"""Schedulers and workers as separate programs, on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import herder.pipelines
from herder.cli.main import main
from herder.core.errors import UserError
from herder.core.publish import publish
from herder.core.recipe.load import load_recipe
from herder.core.recipe.schema import Engine
from herder.core.storage import file_sizes, place
from herder.core.workspace import Workspace
from herder.flows.recipe import build_corpus
from herder.pipelines.why import why

HOSTS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# It kills its worker on a page with that id: once if the file is there, and every time for "always".
RULES = """
import os, pathlib, signal

def deadly(id):
    if id == "once" and (flag := pathlib.Path({flag!r})).exists():
        flag.unlink()
        id = "always"
    if id == "always":
        os.kill(os.getpid(), signal.SIGKILL)
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def s3():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "EC2_METADATA_DISABLED"):
            patch.setenv(f"AWS_{name}", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.delenv("AWS_SESSION_TOKEN", raising=False)
        place("s3://corpora").fs.mkdir("corpora")
        yield place("s3://corpora")
    server.stop()


@contextmanager
def programs():
    started = []

    def start(*arguments, **options):
        command = [sys.executable, "-m", "dask", *arguments, *HOSTS]
        started.append(subprocess.Popen(command, stderr=subprocess.DEVNULL, **options))

    try:
        yield start
    finally:
        for process in started:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    """The scheduler's address, and a function that brings the workers up to a number, or adds one."""
    from distributed import Client

    address, folder = f"tcp://127.0.0.1:{(port := free_port())}", tmp_path_factory.mktemp("cluster")
    with programs() as start:
        start("scheduler", "--port", str(port), cwd=folder)

        def workers(count=None, **environment):
            with Client(address, set_as_default=False) as client:
                count = count or len(client.nthreads()) + 1
                for _ in range(count - len(client.nthreads())):
                    start("worker", address, "--no-nanny", "--nthreads", "1", cwd=folder, env=os.environ | environment)
                client.wait_for_workers(count)

        yield address, workers


@pytest.fixture
def recipe_for(tmp_path, jsonl, sentences, tokenizer_folder, monkeypatch):
    monkeypatch.setattr("herder.core.storage.user_cache", lambda: tmp_path / "cache")
    (tmp_path / "rules.py").write_text(RULES.format(flag=str(tmp_path / "flag")))
    rows = [{"id": id, "text": f"{sentences()}\nShare this page."} for id in ["once", *map(str, range(20))]]
    files = [jsonl(f"{n}.jsonl", [*rows[n::2], rows[5] | {"id": f"copy {n}"}]) for n in range(2)]

    def make(folder=None, *more):
        for file in files if folder else ():
            (folder / Path(file).name).write_bytes(Path(file).read_bytes())
        corpus = {"inputs": [str(folder)] if folder else [*files, *more], "filters": f"{tmp_path}/rules.py:deadly"}
        return load_recipe(None, [{"corpus": corpus, "tokenizer": {"name": str(tokenizer_folder)}}])

    return make


def built(root, engine, recipe):
    with Workspace(root, engine) as workspace:
        return build_corpus(workspace, recipe)


def results(corpus, tokens):
    """The ledger's notes name the input files' versions, which differ between a disk and S3."""
    return {name: path.read_bytes() for name, path in (corpus.files("d") | tokens.files()).items()}


def test_a_shared_folder_gives_the_same_bytes_though_a_worker_dies(cluster, recipe_for, tmp_path):
    expected = results(*built(tmp_path / "here", Engine(runner="FnApiRunner"), recipe_for()))
    (tmp_path / "flag").touch()
    cluster[1](2)
    assert results(*built(tmp_path / "shared", Engine(address=cluster[0]), recipe_for())) == expected
    assert not (tmp_path / "flag").exists()


def test_s3_gives_the_same_bytes_though_a_worker_dies(cluster, recipe_for, s3, tmp_path):
    expected = results(*built(tmp_path / "here", Engine(runner="FnApiRunner"), recipe_for()))
    (tmp_path / "flag").touch()
    cluster[1](2)
    corpus, tokens = built("s3://corpora/work", Engine(address=cluster[0]), recipe_for(s3 / "crawl"))
    assert str(corpus.path).startswith("s3://") and results(corpus, tokens) == expected
    assert not (tmp_path / "flag").exists() and not list(corpus.path.parent.parent.glob("dedup/*/.scratch/*"))
    publish(s3 / "out", corpus.manifest, corpus.files(), s3 / "work")
    assert why("once", "s3://corpora/out")[0]["removed_lines"][0]["text"] == "Share this page."
    (s3 / "out/documents/mine.txt").write_text("mine")
    with pytest.raises(UserError, match=r"holds documents/mine\.txt, which is not herder's"):
        publish(s3 / "out", {}, corpus.files())


def test_on_s3_a_lost_text_is_made_again_and_gc_leaves_what_a_new_workspace_would_hold(recipe_for, s3, capsys):
    def held(root):
        return {tuple(name.split("/")[:2]) for name in file_sizes(root / "artifacts") if not name.endswith(".lock")}

    def extract(root, *files):
        assert main(["extract", *files, "--out", f"{root}-out", "--workspace", str(root)]) == 0
        return held(root)

    first, second = recipe_for().corpus.inputs
    both = extract(root := s3 / "weekly", first) | (expected := extract(Path(first).with_name("new"), second))
    assert extract(root, second) == both
    assert main(["gc", "--workspace", str(root), "--yes"]) == 0
    assert held(root) == expected
    next(root.glob("artifacts/text/*/text.parquet")).unlink()
    assert extract(root, second) == expected and "text.parquet is missing" in capsys.readouterr().err


def test_a_shard_that_kills_every_worker_is_named(cluster, recipe_for, jsonl, sentences, tmp_path, monkeypatch):
    monkeypatch.setattr("herder.pipelines.jobs.DESERTED_SECONDS", 0.5)
    cluster[1](2)
    with pytest.raises(UserError, match=r'^2 workers died on poison\.jsonl, in the job "shards"'):
        poison = jsonl("poison.jsonl", [{"id": "always", "text": sentences()}])
        built(tmp_path / "shared", Engine(address=cluster[0]), recipe_for(None, poison))


def test_a_worker_with_another_herder_is_refused(cluster, recipe_for, tmp_path):
    for name in ("core", "pipelines"):
        source = Path(herder.pipelines.__file__).parents[1] / name
        shutil.copytree(source, tmp_path / "other/herder" / name, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "other/herder/pipelines/new.py").write_text("CHANGED = True\n")
    cluster[1](PYTHONPATH=str(tmp_path / "other"))
    with pytest.raises(UserError, match=r"Worker tcp://127\S+ has herder \S+, and this command is herder"):
        built(tmp_path / "shared", Engine(address=cluster[0]), recipe_for())


def test_herder_starts_and_stops_a_slurm_cluster_that_asks_for_a_certificate(recipe_for, tmp_path, monkeypatch):
    scripts = {"sbatch": 'cp "$1" job.sh; setsid bash job.sh > log 2>&1 & echo $! | tee pid', "scancel": "kill -- -$1"}
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\ncd {tmp_path}\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    options = {"cores": 1, "memory": "4GB", "queue": "short", "scheduler_options": {"host": "127.0.0.1"}}
    corpus, _ = built(tmp_path / "shared", Engine(cluster="slurm", cluster_options=options, workers=1), recipe_for())
    assert corpus.counts["kept"] == 21
    assert "#SBATCH -p short" in (job := (tmp_path / "job.sh").read_text()) and "tls://127.0.0.1" in job
    deadline, pid = time.monotonic() + 20, int((tmp_path / "pid").read_text())
    while psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_cluster_that_cannot_be_had_is_a_plain_error(recipe_for, tmp_path, monkeypatch):
    monkeypatch.setattr("herder.pipelines.engine.clusters.CONNECT_SECONDS", 0.2)
    with pytest.raises(UserError, match="no Dask scheduler answers at"):
        built(tmp_path / "a", Engine(address=f"tcp://127.0.0.1:{free_port()}"), recipe_for())
    with pytest.raises(UserError, match=r"engine\.cluster: slurm could not be started.*cores"):
        built(tmp_path / "b", Engine(cluster="slurm", workers=1), recipe_for())
