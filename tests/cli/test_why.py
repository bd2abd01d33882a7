import json
import shutil

import pytest

from herder.cli.main import main

TEXT = " ".join(f"The river number {n} runs to the sea, and it is {n * 7} miles long." for n in range(3))
ESSAY = """Rivers shape the land that they cross. They carry sand from the hills, and leave it on the plain.
Farmers have long settled beside them to grow wheat. Floods can ruin a harvest, but they also feed the soil.
Today most large rivers have dams, which store water for the dry season and turn it into power for cities."""
FOOTER = "Write to ann@example.org \x1b[2J for more."


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("why")
    rows = [{"id": f"short {n}", "text": f"{TEXT[n * 20 :][:60]}\n{FOOTER}"} for n in range(7)]
    rows += [{"id": "<urn:new>", "url": "https://a.org/essay", "date": "2024-01-01", "text": f"{ESSAY}\n{FOOTER}"}]
    rows += [
        {"id": "old", "url": "http://A.org/essay#top", "date": "2020-01-01", "text": TEXT},
        {"id": "blank", "text": ""},
    ]
    (folder / "pages.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = ["--out", folder / "out", "--workspace", folder / "work"]
    assert main(["corpus", str(folder / "pages.jsonl"), *map(str, options)]) == 0
    return folder / "out"


@pytest.fixture
def why(corpus, capsys):
    def ask(page, folder=corpus):
        capsys.readouterr()
        assert main(["why", page, "--in", str(folder), "--json"]) == 0
        return json.loads(capsys.readouterr().out)["pages"]

    return ask


def test_every_capture_of_a_url_is_told_with_its_scores_and_lines(why):
    new, old = sorted(why("a.org/essay?utm_source=x"), key=lambda page: page["id"])
    assert why("urn:new") == [new] and new["kept"]
    assert (new["scores"]["sentences"], new["scores"]["language"], new["scores"]["words"]) == (
        5,
        "en",
        len(ESSAY.split()),
    )
    assert new["removed_lines"] == [
        {"line": 4, "rule": "duplicate_line", "text": FOOTER.replace("ann@example.org", "<EMAIL>")}
    ]
    assert (old["reason"], old["duplicates"][0]["url"], old["text"]) == ("duplicate_url", "https://a.org/essay", TEXT)


def test_a_drop_names_its_rule_in_plain_text(why, corpus, capsys):
    assert why("blank")[0]["reason"] == "empty"
    assert main(["why", "short 0", "--in", str(corpus)]) == 0
    shown = capsys.readouterr().out
    assert "short 0 was dropped as too_short: words is under 50." in shown and "\x1b" not in shown
    assert main(["why", "nothing", "--in", str(corpus)]) == main(["why", "old", "--in", str(corpus.parent)]) == 2


def test_a_corpus_without_its_workspace_or_a_ledger_still_answers(why, corpus, tmp_path):
    shutil.copytree(corpus, tmp_path / "copy", ignore=shutil.ignore_patterns(".herder"))
    assert why("urn:new", tmp_path / "copy")[0]["removed_lines"] == [
        {"line": 4, "rule": "duplicate_line", "text": None}
    ]
    shutil.rmtree(tmp_path / "copy/ledger")
    assert {page["reason"] for page in why("a.org/essay", tmp_path / "copy")} == {None, "duplicate_url"}
