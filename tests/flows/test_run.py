import json
import re
import sqlite3
import time
from contextlib import closing

import psutil
import pytest
from transformers import pipeline

from herder.core.recipe.load import load_recipe
from herder.flows.history import read_runs
from herder.flows.planning import plan
from herder.flows.report import write_report


def history(project, table, where="true"):
    with closing(sqlite3.connect(project.workspace / "prefect" / "prefect.db")) as database:
        return database.execute(f"select name, state_type from {table} where {where}").fetchall()


def test_a_good_run_prints_its_steps_and_its_summary_and_nothing_else(finished):
    assert [
        line
        for line in finished.errors.splitlines()
        if not re.fullmatch(r"[\w ·,]+ +(\d+\.\d s|cached|[\w ]+: \d.*)|  (step \d+|long context) .*", line)
    ] == []
    for part in ("duplicate_url", "annealing", "reward-", "The control", "chat herder-workspace/results/small/model"):
        assert part in finished.out


def test_every_flow_and_task_run_is_in_prefects_history(finished):
    steps = [step["title"] for step in read_runs(finished.workspace)[0]["steps"]]
    assert "round 2 · DPO" in steps
    assert sorted(history(finished, "task_run", "tags like '%step%'")) == sorted(
        (title, "COMPLETED") for title in steps
    )
    flows = ["small", "data", "corpus", "pretraining", "round 0", "round 1", "round 2", "control"]
    assert sorted(history(finished, "flow_run")) == sorted((name, "COMPLETED") for name in flows)


def test_the_rounds_follow_the_paper(finished):
    def manifest(title):
        step = next(step for step in read_runs(finished.workspace)[0]["steps"] if step["title"] == title)
        return json.loads(
            (finished.workspace / "artifacts" / step["stage"] / step["key"] / "manifest.json").read_text()
        )

    base = manifest("pretraining · annealing")["key"] + "/model"
    batches = [manifest(f"round {number} · preferences")["key"] for number in (1, 2)]
    reward, samples, sft, dpo = (
        manifest(f"round 2 · {s}") for s in ("reward model", "rejection sampling", "SFT", "DPO")
    )
    assert reward["inputs"] == {"model": base, "data": batches}
    assert samples["inputs"]["reward"] == reward["key"] + "/model" and "rule" not in samples["inputs"]
    assert sft["inputs"]["model"] == base and samples["key"] in sft["inputs"]["data"]
    assert dpo["inputs"] == {"model": sft["key"] + "/model", "data": batches[1]}
    run = json.loads(finished.first_files["manifest.json"])["post_training"]
    scores = [row["after_dpo"]["pass_rate"] for row in run["rounds"]]
    assert run["best_round"] == scores.index(max(scores))
    assert samples["inputs"]["model"] == run["rounds"][int(scores[1] > scores[0])]["model"] + "/model"
    assert run["control"]["steps"] == (90 if run["best_round"] else 60)


def test_the_report_and_the_dashboards_table_agree_with_the_summary(finished, tmp_path):
    run = json.loads(finished.first_files["manifest.json"])["post_training"]
    found = write_report(finished.workspace, tmp_path, read_runs(finished.workspace)[0]["id"])
    assert found["rounds"]["kept"] == run["best_round"] and found["answers"] and not found["problems"]
    assert [row["pairs"] for row in found["rounds"]["rounds"]] == [row["pairs"] for row in run["rounds"]]
    with closing(sqlite3.connect(finished.workspace / "prefect" / "prefect.db")) as database:
        shown = {key: json.loads(str(data)) for key, data in database.execute("select key, data from artifact")}
    assert {"small-funnel", "small-mix", "small-pretraining"} < set(shown) and shown["small-progress"] == 100
    assert [row["pairs"] for row in json.loads(shown["small-rounds"])[1:]] == [
        str(r["pairs"]) for r in run["rounds"][1:]
    ]


def test_stock_transformers_and_herder_chat_give_the_same_answer(finished):
    question = [{"role": "user", "content": "Name two fruits."}]
    stock = pipeline("text-generation", finished.results / "model")(question, do_sample=False, max_new_tokens=26)
    out, errors = finished.run("chat", str(finished.results), "--recipe", "small.yaml", typed="Name two fruits.\n")
    assert out.startswith("1. ") and errors == ""
    assert out.strip() == stock[0]["generated_text"][-1]["content"].strip()


def test_a_second_run_does_no_work_and_no_result_names_this_machine(finished):
    def made():
        return {path: path.stat().st_mtime_ns for path in finished.workspace.glob("artifacts/*/*/manifest.json")}

    before = made()
    assert finished.run("run", "small.yaml")[0] == finished.out
    assert made() == before and finished.files() == finished.first_files
    texts = [*finished.first_files.values(), *(path.read_bytes() for path in before)]
    assert not any(str(finished.folder).encode() in text for text in texts)
    status = json.loads(finished.run("status", "--json")[0])
    assert {run["state"] for run in status["runs"]} == {"completed"} and status["artifacts"]["dpo"]["done"] == 2


@pytest.mark.parametrize(
    ("override", "first", "why", "untouched"),
    [
        ("posttrain.dpo.beta=0.2", "round 1 · DPO", "beta: 0.1 → 0.2", "round 1 · SFT"),
        ("posttrain.rounds=3", "round 3 · answers to compare", "new", "round 2 · DPO"),
        ("pretrain.annealing.tokens=9K", "budget", "budgets.annealing: 8192 → 9216", "pretraining · long context"),
        ("corpus.heuristics.min_words=9", "corpus · heuristics", "min_words: 50 → 9", "corpus · dedup"),
        ("engine.precision=bf16", "pretraining · initial stage", "precision: fp32 → bf16", "corpus · tokens"),
        ("engine.workers=5", None, None, "control · test"),
    ],
)
def test_a_setting_reruns_only_what_depends_on_it(finished, override, first, why, untouched):
    steps = plan(load_recipe(finished.folder / "small.yaml", [override]), finished.workspace)["steps"]
    assert next(((step["title"], step["why"]) for step in steps if not step["cached"]), (None, None)) == (first, why)
    assert next(step["cached"] for step in steps if step["title"] == untouched)


def kill_once(project, pattern):
    """Run until a file appears, then kill the command alone. All that it started must end by itself."""
    process = project.start("run", "small.yaml")
    while not any(project.workspace.glob(pattern)):
        assert process.poll() is None, f"{pattern} never appeared: {process.communicate()[1]}"
        time.sleep(0.01)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate()
    _, alive = psutil.wait_procs(children, timeout=5)
    assert not [child for child in alive if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]


MID_STAGE = [
    "prefect/prefect.db",
    "artifacts/dedup/*.draft/.scratch/bands/*",
    "artifacts/pretrain/*.draft/.scratch/checkpoints/step-*/place.json",
    "artifacts/reward/*.draft/.scratch/whole-*",
]


@pytest.mark.slow
def test_killed_runs_end_in_the_unbroken_runs_result(finished, new_project):
    for pattern in MID_STAGE:
        kill_once(new_project, pattern)
    new_project.run("run", "small.yaml")
    assert new_project.files() == finished.first_files
    assert [run["state"] for run in read_runs(new_project.workspace)] == ["killed"] * len(MID_STAGE) + ["completed"]
    assert {state for _, state in history(new_project, "flow_run")} == {"CRASHED", "COMPLETED"}
