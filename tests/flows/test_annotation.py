import csv
import json
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from herder.core.example import task
from herder.core.jsonl import read_jsonl, write_jsonl
from herder.core.labels.desk import Desk

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
MARKUP = " <img src=x onerror=\"document.title='run'\">"
RECIPE = """
engine: {device: cpu}
posttrain:
  rounds: 1
  skip: sampling
  preferences: {sources: {people: 9}, k: 4, max_new_tokens: 24}
  sft: {steps: 30, learning_rate: 0.01, batch_size: 16}
  evaluation: {prompts: 2, max_new_tokens: 24}
"""


@contextmanager
def running(process):
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


def wait_for_line(process, words):
    lines = []
    for line in process.stderr:
        if words in line:
            return line
        lines.append(line)
    pytest.fail("".join(lines))


def flow_states(workspace):
    with closing(sqlite3.connect(workspace / "prefect/prefect.db")) as database:
        return database.execute("select name, state_name from flow_run order by created").fetchall()


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_a_round_waits_for_people_through_a_restart_and_goes_on_with_their_labels(new_project, base):
    project, workspace = new_project, new_project.folder / "out/.herder"
    dialogs = [row | {"prompt": row["prompt"] + MARKUP} for row in task.dialogs()[:60]]
    write_jsonl(project.folder / "dialogs.jsonl", dialogs)
    (project.folder / "people.yaml").write_text(RECIPE)
    files = ["--model", str(base), "--dialogs", "dialogs.jsonl", "--prompts", "dialogs.jsonl"]
    command = ["posttrain", *files, "--recipe", "people.yaml", "--out", "out", "--json"]

    with running(project.start(*command)) as rounds:
        assert "herder annotate" in wait_for_line(rounds, "waiting for labels")
        deadline = time.monotonic() + 30
        while {("out", "AwaitingLabels"), ("round 1", "AwaitingLabels")} - set(flow_states(workspace)):
            assert time.monotonic() < deadline
            time.sleep(0.1)
    [(_, pairs)] = Desk(workspace).batches()
    total = len(pairs)
    assert total >= 6

    with running(project.start("annotate", "out", "--json")) as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        page.goto(json.loads(server.stdout.readline())["url"])

        def press(*keys, then):
            for key in keys:
                page.keyboard.press(key)
            expect(page.locator("#count")).to_have_text(then)

        press(then=f"Pair 1 · 0 of {total} labelled")
        assert MARKUP in page.inner_text("#prompt") and not page.locator("img").count() and page.title() != "run"
        assert page.text_content("#text-a") == pairs[0]["a"]
        press("1", "a", "4", then=f"Pair 2 · 1 of {total} labelled")
        press("ArrowLeft", "b", "1", then=f"Pair 2 · 1 of {total} labelled")
        press("a", "e", "ControlOrMeta+a", *"1. tab", "Escape", "2", then=f"Pair 3 · 2 of {total} labelled")
        page.reload()
        press(then=f"Pair 3 · 2 of {total} labelled")
        press("t", then=f"Pair 4 · 3 of {total} labelled")

        with running(project.start(*command)) as rounds:
            wait_for_line(rounds, f"3 of {total} pairs are labelled")
            [sheet] = workspace.glob("labelling/*.csv")
            rows = list(csv.reader(sheet.open(encoding="utf-8-sig", newline="")))
            for row in rows[5:]:
                row[4] = "A"
            with sheet.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter=";").writerows(rows)
            wait_for_line(rounds, f"{total - 1} of {total} pairs are labelled")
            press("b", "2", then=f"Pair 5 · 4 of {total} labelled")
            out, errors = rounds.communicate()
            assert rounds.returncode == 0, errors
        page.reload()
        expect(page.locator("#idle")).to_contain_text("All labelled")

    assert "dpo" in json.loads(out)["post_training"]["rounds"][1]["counts"]
    [made] = workspace.glob("artifacts/preferences/*/")
    rankings = read_jsonl(made / "preferences.jsonl", made / "validation.jsonl")
    found = {(row["prompt"][0]["content"], row["chosen"][0]["content"]): row for row in rankings}
    assert len(found) == total - 1
    assert found[pairs[0]["prompt"][0]["content"], pairs[0]["b"]]["strength"] == "significantly_better"
    assert found[pairs[1]["prompt"][0]["content"], pairs[1]["a"]]["edited"][0]["content"] == "1. tab"
    assert (pairs[3]["prompt"][0]["content"], pairs[3]["b"]) in found
    assert {state for _, state in flow_states(workspace)} == {"Completed", "Cached", "Crashed"}
    assert json.loads(project.run("annotate", "out", "--labels", str(sheet), "--json")[0])["unlabelled"] == 0
