import json
import math
import random
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import sync_playwright
from scipy import stats

from herder.cli.main import main
from herder.core.artifacts import Step, ensure
from herder.core.jsonl import read_jsonl, write_jsonl
from herder.core.storage import copy_tree, place, remove_folder
from herder.flows.history import RunRecord
from herder.flows.report import ledgers, write_report
from herder.flows.report.finding import runs_in
from herder.flows.report.histograms import bin_values
from herder.flows.report.scores import Limit

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
MARKUP = "</pre></details><script>document.title='run'</script><img src=x onerror=alert(1)>{{ 7 * 7 }}&lt;"
KEY_LINE = "MIIEowIBAAKCAQEA" + "q7Lk29sPz0" * 5
SECRETS = ["ann@example.org", "hunter2", "t0ps3cret", "fr4gment", "ghp_" + "a1B2" * 9, KEY_LINE, "of-the-environment"]
ENGLISH = "the river runs to a sea and farmers have long settled beside it with wheat that they grow on wide plains"
FILTER = """
def rivers(text):
    return text.count("river")
"""
RECIPE = """
engine: {runner: FnApiRunner, device: cpu}
corpus:
  redaction: null
  heuristics: {min_words: 40, languages: {de: {min_words: 10}}}
  filters: [{function: "own.py:rivers", max: 9}]
  quality: {top: 0.8}
tokenizer: {vocabulary: 300}
mix: {weights: {general: 7, multilingual: 3}, changes: [{after: 1500, weights: {general: 1}}], validation: 0.2}
pretrain:
  model: {layers: 1, width: 32, ffn: 64, heads: 2, kv_heads: 1}
  initial: {tokens: 2400, ramp: [{batch_tokens: 96, length: 16}, {after: 700, batch_tokens: 160, length: 32}]}
  long_context: null
  annealing: {tokens: 500}
"""


def prose(seed, sentences=8, words=ENGLISH):
    chance = random.Random(seed)
    return " ".join(" ".join(chance.choices(words.split(), k=12)).capitalize() + "." for _ in range(sentences))


def documents():
    german = "der Fluss fließt zum Meer und die Bauern haben sich mit ihrem Weizen auf weiten Ebenen niedergelassen"
    texts = {f"en {n}": prose(n, 6 + n % 9) for n in range(40)}
    texts |= {f"de {n}": prose(n, 6, german) for n in range(20)}
    texts |= {f"copy {n}": prose("copied", 20).replace("river", "stream") for n in range(3)}
    texts |= {"near 0": f"{prose('near', 40)} Fine.", "near 1": f"{prose('near', 40)} {MARKUP}", "blank": ""}
    key = f"-----BEGIN RSA PRIVATE KEY-----\n{KEY_LINE}\n{{}}\n-----END RSA PRIVATE KEY-----"
    texts |= {f"key {n}": f"{prose(f'key {n}')}\n{key.format(f'{n}' * 40)}" for n in range(7)}
    rows = [
        {"id": name, "url": f"https://a.org/{name.replace(' ', '-')}", "text": text} for name, text in texts.items()
    ]
    url = "https://ann:hunter2@a.org/<b>?session=t0ps3cret"
    text = f"{MARKUP} Write to ann@example.org \x1b[2J\u202e {SECRETS[4]} http://a.org/#id_token=fr4gment {SECRETS[-1]}"
    return [*rows, {"id": MARKUP, "url": url, "text": text}]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A corpus and a model from it, by two commands in one workspace."""
    folder = tmp_path_factory.mktemp("report")
    for part in range(3):
        write_jsonl(folder / "crawl" / f"{part}.jsonl", documents()[part::3])
    (folder / "recipe.yaml").write_text(RECIPE)
    (folder / "own.py").write_text(FILTER)
    for command, given, out in (("corpus", "crawl", "corpus"), ("pretrain", "corpus", "base")):
        options = [
            folder / given,
            "--out",
            folder / out,
            "--workspace",
            folder / "work",
            "--recipe",
            folder / "recipe.yaml",
        ]
        assert main([command, *map(str, options), *["--set", "corpus.inputs=x"] * (command == "pretrain")]) == 0
    return folder


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", SECRETS[-1])

    def write(folder, **options):
        found = write_report(folder, tmp_path / "report.html", **options)
        return json.loads(json.dumps(found, allow_nan=False)) | {"html": (tmp_path / "report.html").read_text("utf-8")}

    return write


def by(name, rows):
    return {row[name]: row for row in rows}


def steps_of(root, command):
    return by("recipe", runs_in(root))[command]["steps"]


def test_the_corpus_is_told_as_its_own_files_have_it(built, report):
    found, ledger = report(built / "corpus"), pq.read_table(built / "corpus/ledger").to_pylist()
    dropped = Counter(pq.read_table(built / "corpus/dropped")["reason"].to_pylist())
    assert dict(pair for step in found["corpus"]["funnel"] for pair in step["dropped"]) == dropped
    kept = Counter(pq.read_table(built / "corpus/documents")["language"].to_pylist())
    assert {row["language"]: row["kept"] for row in found["corpus"]["languages"] if row["kept"]} == kept
    rules = by("reason", found["documents"]["dropped"])
    assert (
        set(rules) == set(dropped) - {"duplicate", "near_duplicate"} and rules["empty"]["examples"][0]["id"] == "blank"
    )
    texts, fates = by("id", documents()), by("id", ledger)
    for example in rules["low_quality"]["examples"]:
        assert (
            fates[example["id"]]["reason"] == "low_quality"
            and texts[example["id"]]["text"][:99] == example["text"][:99]
        )
    clusters = by("reason", found["documents"]["clusters"])
    copies = clusters["duplicate"]
    assert {own["id"] for own in [copies["survivor"], *copies["duplicates"]]} == {"copy 0", "copy 1", "copy 2"}
    assert copies["size"] == 3 and all(own["same"] for own in copies["duplicates"])
    [near] = clusters["near_duplicate"]["duplicates"]
    own = "".join(text for text, kind in near["pieces"] if kind == "own")
    assert ("Fine" if near["id"] == "near 0" else "onerror") in own and "river" not in own


def test_a_histogram_has_the_documents_that_its_rule_judged_and_their_thresholds(built, report):
    found = by("score", report(built / "corpus")["documents"]["histograms"])
    ledger = pq.read_table(built / "corpus/ledger").to_pylist()
    limits = {own["value"]: own["holds_for"] for own in found["words"]["limits"]}
    assert "en" in limits[40] and limits[10] == ["de"]
    assert [(own["side"], own["value"]) for own in found["rivers"]["limits"]] == [("max", 9)]
    scored = [row for row in ledger if row["quality"] is not None]
    assert found["quality"]["limits"][0]["value"] == min(row["quality"] for row in scored if not row["reason"])
    for name, reason in (("quality", "low_quality"), ("rivers", "rivers")):
        edges = np.array([-math.inf, *found[name]["edges"][1:-1], math.inf]) - 1e-7
        for fate, wanted in (("kept", None), ("dropped", reason)):
            values = [row[name] for row in ledger if row[name] is not None and row["reason"] == wanted]
            assert values and np.histogram(values, edges)[0].tolist() == found[name]["counts"][fate]


@pytest.mark.parametrize("side", ["min", "max"])
@pytest.mark.parametrize("values", [[0.1] * 3, [0, 0.1, 0.1001, 7], [0.1, 5, 1e9], [-3, 0.0999], [4], [0, 1, 2, 190]])
def test_no_bar_lies_on_both_sides_of_a_threshold(side, values):
    values, limit = np.array(values, np.float32), 0.1 if any(value % 1 for value in values) else 1
    places, scale = bin_values(values, [Limit(side, limit)])
    middles = np.convolve(scale["edges"], [0.5, 0.5], "valid")[places]
    fails = np.less if side == "min" else np.greater
    assert (fails(middles, limit) == fails(values, np.float32(limit))).all() and len(scale["edges"]) < 42


def test_a_large_corpus_is_sampled_and_its_counts_stay_whole(built, report, monkeypatch):
    whole = report(built / "corpus")
    monkeypatch.setattr(ledgers, "MOST_ROWS", 5)
    found = report(built / "corpus")
    assert found["corpus"] == whole["corpus"] and "in 1 of the 3 shards" in found["html"]
    assert (
        by("score", found["documents"]["histograms"])["language_score"]["judged"]
        == found["documents"]["rows_read"]
        < 30
    )


def test_the_mix_achieved_is_where_the_trainers_own_cursors_stand(built, report):
    found = report(built / "base")
    phases, told = by("phase", found["mix"]["phases"]), Counter()
    assert {row["group"]: row["wanted"] for row in phases["initial"]["groups"]} == {"general": 0.7, "multilingual": 0.3}
    for name in ("initial", "after_1500"):
        told.update({row["group"]: row["tokens"] for row in phases[name]["groups"]})
    key = by("title", steps_of(built / "work", "pretrain"))["initial stage"]["key"]
    [state] = (built / "work/artifacts/pretrain" / key / "state").glob("*.json")
    assert told == {name.split()[0]: n for name, n in json.loads(state.read_text())["place"]["cursors"].items()}
    for stage, name in zip(found["pretraining"][0]["stages"], ["initial", "annealing"], strict=True):
        log = read_jsonl(built / "base/logs" / f"{name}.jsonl")
        assert np.allclose(stage["fine"], [(line["tokens"], line["loss"]) for line in log], atol=1e-5)
        assert stage["validation"][-1][1] == pytest.approx(log[-1]["mean_validation_loss"], abs=1e-5)


def test_a_running_job_shows_what_it_has_so_far_and_then_how_it_failed(built, report, tmp_path):
    root, whole = shutil.copytree(built / "work", tmp_path / "work"), report(built / "corpus")["documents"]
    corpus, training = steps_of(root, "corpus"), steps_of(root, "pretrain")[:-1]
    folder = root / "artifacts/pretrain" / training[-1]["key"]
    lines = (folder / "log.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "manifest.json").unlink()
    (folder.rename(folder.with_suffix(".draft")) / "log.jsonl").write_bytes(b"".join(lines[:4]) + lines[4][:30])
    record = RunRecord(root, "weekly")
    with pytest.raises(RuntimeError), record.running():
        assert "No step has finished" in report(root)["html"]
        record.update(steps=corpus[:3], progress="dedup: 3 of 9")
        found = report(root)
        assert [step["step"] for step in found["corpus"]["funnel"]] == ["extraction", "language", "dedup"]
        assert by("reason", found["documents"]["lines"])["duplicate_line"]["count"] == whole["lines"][0]["count"]
        assert [own["size"] for own in found["documents"]["clusters"]] == [own["size"] for own in whole["clusters"]]
        assert found["state"] == "running" and "dedup: 3 of 9" in found["html"]
        record.update(steps=corpus + training)
        found = report(root)
        [stage] = found["pretraining"][0]["stages"]
        assert (stage["finished"], stage["step"], found["mix"]["phases"][0]["trained"]) == (False, 4, 4 * 96)
        assert found["times"]["steps"][-1]["state"] == "running"
        raise RuntimeError("https://ann:hunter2@a.org refused of-the-environment")
    found = report(root)
    assert "It failed at initial stage" in found["html"] and found["error"] == "RuntimeError: https://a.org refused ***"
    assert report(root, run="corpus")["state"] == "completed"


def test_what_is_gone_or_damaged_costs_only_its_own_part(built, report, tmp_path):
    whole, alone = report(built / "corpus"), shutil.ignore_patterns(".herder")
    copy = shutil.copytree(built / "corpus", tmp_path / "copy", ignore=alone)
    found = report(copy)
    assert found["corpus"] == whole["corpus"] and not found["documents"]["has_text"]
    assert [own["counts"] for own in found["documents"]["histograms"]] == [
        own["counts"] for own in whole["documents"]["histograms"]
    ]
    assert report(copy, workspace=built / "work")["documents"] == whole["documents"]
    (copy / "ledger/00001.parquet").write_bytes(b"cut short")
    found = report(copy)
    assert found["corpus"] and not found["documents"] and "shards could not be read" in found["html"]
    shutil.rmtree(copy / "ledger")
    assert by("reason", report(copy)["documents"]["dropped"])["too_short"]["examples"][0]["id"] == MARKUP
    base = shutil.copytree(built / "base", tmp_path / "base", ignore=alone)
    assert report(base)["pretraining"] == report(built / "base")["pretraining"]
    root = shutil.copytree(built / "work", tmp_path / "work", ignore=shutil.ignore_patterns("pretrain"))
    assert "artifacts of 2 of its steps" in report(root)["html"]


def test_a_corpus_in_an_object_store_gives_the_same_report(built, report, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    copy_tree(built / "corpus", store := place(f"memory://{tmp_path.name}/corpus"))
    remove_folder(store / ".herder")
    copy_tree(built / "work", store.with_name("work"))
    assert (
        report(str(store), workspace=str(store.with_name("work")))["documents"] == report(built / "corpus")["documents"]
    )


def record_rounds(root, measure, scores):
    """Two rounds' evaluations, whose answers have these scores."""
    record, steps = RunRecord(root, MARKUP), []

    def add(title, stage, inputs, metrics, rows=()):
        def work(draft):
            write_jsonl(draft.path / ("answers.jsonl" if stage == "evaluation" else "rewards.jsonl"), rows)
            return {"metrics": metrics, "counts": {"read": len(rows), "kept": len(rows), "dropped": {}}}

        key = ensure(root / "artifacts", Step(stage, 1, {"title": title}, inputs), work).key
        steps.append({"title": title, "stage": stage, "key": key, "cached": False})

    def evaluate(title, model, own):
        samples = [{"text": f"{title} {MARKUP} {SECRETS[0]} {'w' * 900}", "stopped": True, "tokens": 1} for _ in own]
        metrics = {"length": 1, "stop_rate": 1}
        if measure != "reward":
            samples = [
                sample | {"mark" if measure == "mark" else "score": n} for sample, n in zip(samples, own, strict=True)
            ]
            metrics[measure] = float(np.mean(own))
        rows = [
            {"prompt": [{"role": "user", "content": f"{n} {MARKUP}"}], "samples": [s]} for n, s in enumerate(samples)
        ]
        add(title, "evaluation", {"model": model}, metrics, rows)

    evaluate("round 0 · evaluation", "first", scores[0])
    evaluate("round 1 · evaluation before DPO", "tuned", scores[1])
    add("round 1 · DPO", "dpo", {}, {})
    evaluate("round 1 · evaluation", "aligned", scores[2])
    rewards = [dict(zip(["best", "before_dpo", "after_dpo"], own, strict=True)) for own in zip(*scores, strict=True)]
    means = {name: float(np.mean([own[name] for own in rewards])) for name in rewards[0]}
    add("round 1 · reward and KL", "comparison", {"best": steps[0]["key"]}, {"kl": 0.1, "rewards": means}, rewards)
    evaluate("final test", "aligned", scores[2])
    with record.running():
        record.update(steps=steps)


def test_pass_rates_have_wilsons_intervals_and_the_prompts_shown_are_named_for_their_rule(report, tmp_path):
    scores = [[1, 0, 0, 1] * 5, [1, 0, 1, 0] * 5, [1, 1, 1, 0] * 5]
    record_rounds(tmp_path, "pass_rate", scores)
    found = report(tmp_path)
    first, second = found["rounds"]["rounds"]
    for own, passes in ((first["before_dpo"], 10), (second["before_dpo"], 10), (second["after_dpo"], 15)):
        assert own["interval"] == pytest.approx(stats.binomtest(passes, 20).proportion_ci(method="wilson"))
    assert (found["rounds"]["kept"], first["after_dpo"], second["gain"]["value"]) == (1, None, 0.25)
    shown = [(own["chosen_as"].split()[-1], own["prompt"][0]["text"][0]) for own in found["answers"][:2]]
    assert shown == [("rose", "1"), ("fell", "3")]
    assert [own["text"].partition(" <")[0] for own in found["answers"][0]["answers"]] == [
        f"round {n} · evaluation" for n in (0, 1)
    ]


@pytest.mark.parametrize("measure", ["mark", "reward"])
def test_marks_and_rewards_have_students_intervals(measure, report, tmp_path):
    scores = np.random.default_rng(0).integers(1, 6, (3, 12)).tolist()
    record_rounds(tmp_path, measure, scores)
    row, paired = report(tmp_path)["rounds"]["rounds"][1], stats.ttest_rel(scores[2], scores[0]).confidence_interval()
    assert row["gain" if measure == "mark" else "after_dpo"]["interval"] == pytest.approx(paired)
    if measure == "mark":
        assert row["before_dpo"]["interval"] == pytest.approx(stats.ttest_1samp(scores[1], 0).confidence_interval())


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_in_a_browser_text_stays_text_and_nothing_is_fetched_or_given_away(built, report, tmp_path):
    root = shutil.copytree(built / "work", tmp_path / "work")
    sizes = [(10.0**budget, 10 ** (budget / 2 + n / 4)) for budget in (15, 16, 17) for n in range(-2, 3)]
    runs = [{"flops": flops, "tokens": n, "loss": 2 + 400 / n**0.3 + 400 / (flops / n) ** 0.3} for flops, n in sizes]
    write_jsonl(tmp_path / "runs.jsonl", runs)
    fit = [
        "scaling",
        "fit",
        tmp_path / "runs.jsonl",
        "--budget",
        "1e19",
        "--out",
        tmp_path / "law",
        "--workspace",
        root,
    ]
    assert main(list(map(str, fit))) == 0
    assert report(tmp_path / "law")["scaling"][0]["alpha"] == pytest.approx(0.5, abs=0.01)
    record_rounds(root, "pass_rate", [[0, 1], [0, 1], [1, 1]])
    steps = [step for name in ("corpus", "pretrain", MARKUP) for step in steps_of(root, name)]
    with (record := RunRecord(root, MARKUP)).running():
        record.update(steps=steps)
    found = report(root)
    assert [secret for secret in SECRETS if secret in json.dumps(found)] == []
    assert "<KEY>" in [own["text"] for own in found["documents"]["lines"][0]["examples"]]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        events = []
        for event in ("console", "dialog", "request"):
            page.on(event, lambda own: events.append(getattr(own, "url", own)))
        page.goto(address := (tmp_path / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(own => own.open = true)")
        sections = "Funnel Scores Dropped Duplicates Languages Mix Scaling Loss Rounds Answers Time"
        assert " ".join(page.locator("nav a").all_inner_texts()) == sections
        for section in ("h1", "#dropped", "#answers"):
            assert MARKUP in page.inner_text(section)
        assert "Write to <EMAIL> \ufffd[2J\ufffd <KEY>" in page.inner_text("#dropped")
        assert page.locator("script, [onerror], [style], a:not([href^='#']), img:not(.plot img)").count() == 0
        assert page.evaluate("document.querySelector('.plot img').naturalWidth") > 0
        for width in (1200, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
        assert [event for event in events if not str(event).startswith("data:")] == [address]
        # Were markup ever to get through, the policy would still stop it.
        with pytest.raises(Exception, match="Content Security Policy"):
            page.add_script_tag(content="document.title = 'run'")


def test_the_command_writes_where_it_is_told_and_replaces_only_reports(built, herder, tmp_path):
    assert herder("report", "--workspace", built / "work", "--out", "pages")["page"] == str(
        tmp_path / "pages/report.html"
    )
    (tmp_path / "notes.html").write_text("mine")
    herder("report", built / "work", "--page", "notes.html", fails="is not a report")
    herder("report", built / "work", "--run", "nightly", fails='has no run "nightly". Its latest are corpus (')
    herder("report", fails="There is no folder herder-workspace")
    (tmp_path / "manifest.json").write_text("[]")
    herder("report", ".", fails="holds no run and no result")
    (tmp_path / "manifest.json").write_text('{"format": 99, "stage": "corpus"}')
    herder("report", ".", fails="has format 99")
    assert (tmp_path / "notes.html").read_text() == "mine" and not (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_the_command_loads_no_framework(built, tmp_path):
    code = "import sys; from herder.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-P", "-c", code, "report", built / "corpus"]
    loaded = subprocess.check_output(command, cwd=tmp_path, text=True).split()
    assert "jinja2" in loaded and not {"torch", "apache_beam", "prefect", "matplotlib", "distributed"} & set(loaded)
