import pytest

from herder.core.recipe.load import load_recipe
from herder.core.workspace import Workspace
from herder.pipelines.stages import curate


class WorkersWanted(Exception):
    pass


@pytest.fixture
def starts_workers(tmp_path, monkeypatch):
    def start_runner(_):
        raise WorkersWanted

    def ask(inputs, *overrides):
        recipe = load_recipe(None, [{"corpus": {"inputs": inputs}}, *overrides])
        try:
            with Workspace(tmp_path / "work", recipe.engine) as workspace:
                curate(workspace, recipe.corpus)
        except WorkersWanted:
            return True
        return False

    monkeypatch.setattr("herder.pipelines.jobs.start_runner", start_runner)
    monkeypatch.setattr("herder.pipelines.jobs.prepare", lambda _: None)
    return ask


@pytest.fixture
def files(jsonl, sentences):
    return [jsonl(f"{number}.jsonl", [{"text": sentences(40)} for _ in range(4)]) for number in range(2)]


def test_a_small_corpus_starts_workers_only_if_they_are_asked_for_or_a_users_code_runs(starts_workers, files):
    assert starts_workers(files, "engine.workers=1") and starts_workers(files, "engine.runner=DaskRunner")
    assert not starts_workers(files)
    assert starts_workers(files, "corpus.filters=json:dumps")


def test_the_size_that_counts_is_that_of_the_work_left(starts_workers, files, jsonl, monkeypatch):
    padded = [jsonl(f"padded-{number}.jsonl", [{"text": ""}] * 3000) for number in range(2)]
    monkeypatch.setattr("herder.pipelines.in_process.SMALL_BYTES", 70_000)
    assert starts_workers([*files, *padded])
    assert not starts_workers([*files, padded[0]]) and not starts_workers([*files, *padded])
    monkeypatch.setattr("herder.pipelines.in_process.SMALL_BYTES", 10_000)
    assert starts_workers([*files, *padded], "corpus.heuristics.min_words=9")


def test_a_job_in_which_a_process_died_goes_to_workers(starts_workers, files, monkeypatch):
    def die(*_):
        patch.setattr("pathlib.Path.unlink", lambda *_, **__: None)  # A killed process tidies nothing.
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("herder.pipelines.filters.language.label_shard", die)
        starts_workers(files)
    assert starts_workers(files)
