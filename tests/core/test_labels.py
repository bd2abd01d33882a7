import csv
import json
import urllib.error
import urllib.request

import pytest

from herder.core.errors import UserError
from herder.core.labels.desk import PAGE, Batch, Desk
from herder.core.labels.pairs import Label, blind_pair, rank_pairs
from herder.flows.annotate.server import annotation_server


def ask(text):
    return {"prompt": [{"role": "user", "content": text}], "secret": "a column for the rule"}


PAIRS = [blind_pair(ask(f"=1+{n}"), f"- first {n}", f"second, {n}\nmore") for n in range(3)]


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "workspace")


@pytest.fixture
def sheet(desk):
    return desk.post(Batch("round 1", PAIRS), "job")


def fill(sheet, *labels, encoding="utf-8", head=("id", "choice", "strength", "edited"), **dialect):
    with sheet.open("w", encoding=encoding, newline="") as file:
        rows = ([pair["id"], *Label(*label)] for pair, label in zip(PAIRS, labels, strict=False))
        csv.writer(file, **dialect).writerows([head, *rows])
    return str(sheet)


def test_a_pair_does_not_show_which_model_wrote_what():
    pairs = [blind_pair(ask(str(n)), "the best model's", "the other's") for n in range(400)]
    assert pairs == [blind_pair(ask(str(n)), "the other's", "the best model's") for n in range(400)]
    assert 160 < sum(pair["a"] == "the best model's" for pair in pairs) < 240
    assert pairs[0].keys() == {"id", "prompt", "a", "b"}


def test_labels_become_rankings_and_the_rest_is_counted():
    labels = [Label("b", "better", "mine"), Label("a", edited=PAIRS[1]["a"]), Label("tie"), Label("skip"), None]
    (edited, plain), counts = rank_pairs([*PAIRS, *PAIRS[:2]], labels)
    texts = [edited[rank][0]["content"] for rank in ("edited", "chosen", "rejected")]
    assert texts == ["mine", PAIRS[0]["b"], PAIRS[0]["a"]] and edited["strength"] == "better"
    assert plain.keys() == {"prompt", "chosen", "rejected"} and plain["chosen"][0]["content"] == PAIRS[1]["a"]
    assert counts == {"read": 5, "kept": 2, "dropped": {"no_verdict": 1, "skipped": 1, "tied": 1}}


def test_no_cell_of_the_sheet_is_a_formula_and_it_is_never_written_over(desk, sheet):
    rows = list(csv.reader(sheet.open(encoding="utf-8-sig", newline="")))
    assert len(rows) == 4 and not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row)
    assert desk.take_sheet(str(sheet)) == 0
    fill(sheet, ["a"])
    assert desk.take_sheet(str(desk.post(Batch("round 1", PAIRS), "job"))) == 1


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"encoding": "utf-8-sig", "delimiter": ";"},
        {"delimiter": "\t", "head": ("ID", " Choice", "STRENGTH", "Edited")},
    ],
)
def test_a_filled_sheet_is_read_as_people_save_it(desk, sheet, saved):
    assert desk.take_sheet(fill(sheet, ["A ", "Slightly better", "'- one\r\ntwo"], [""], ["Tie"], **saved)) == 2
    assert desk.labels() == {PAIRS[0]["id"]: Label("a", "slightly_better", "- one\ntwo"), PAIRS[2]["id"]: Label("tie")}


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        (["left"], '"choice" is'),
        (["a", "5"], '"strength" is'),
        (["tie", "", "x"], '"edited" is'),
        (["", "better"], "choice"),
    ],
)
def test_a_bad_row_is_named_and_nothing_of_its_file_is_stored(desk, sheet, label, cause):
    with pytest.raises(UserError, match=f"line 3: .*{cause}"):
        desk.take_sheet(fill(sheet, ["a"], label))
    assert desk.labels() == {}


def test_a_sheet_whose_choices_were_renamed_is_not_taken_for_an_empty_one(desk, sheet):
    sheet.write_text(f"id,winner\n{PAIRS[0]['id']},a\n")
    with pytest.raises(UserError, match='no column "choice"'):
        desk.take_sheet(str(sheet))


def test_the_latest_label_counts_and_an_old_file_does_not_undo_it(desk, sheet):
    desk.take_sheet(fill(sheet, ["a"]))
    with desk.recording(PAGE) as record:
        record(PAIRS[0]["id"], Label("b"))
    desk.take_sheet(str(sheet))
    assert desk.labels()[PAIRS[0]["id"]].choice == "b"
    desk.take_sheet(fill(sheet, ["tie"]))
    assert desk.labels()[PAIRS[0]["id"]].choice == "tie" and len(desk.store.known()) == 3


def test_the_server_answers_only_at_its_secret_address_and_stores_only_good_labels(desk, sheet):
    def status(url, body=None):
        try:
            return urllib.request.urlopen(url, body and json.dumps(body).encode()).status
        except urllib.error.HTTPError as error:
            return error.code

    with annotation_server(desk) as url:
        assert url.startswith("http://127.0.0.1:")
        root, good = url.rsplit("/", 2)[0], {"id": PAIRS[0]["id"], "choice": "a"}
        assert {status(f"{root}/batch"), status(f"{root}/guess/batch"), status(f"{root}/guess/label", good)} == {404}
        assert {status(f"{url}label", body) for body in (good | {"id": "x"}, good | {"choice": "c"}, [1])} == {400}
        assert desk.labels() == {} and status(f"{url}label", good) == 200
        assert desk.labels() == {PAIRS[0]["id"]: Label("a")}
