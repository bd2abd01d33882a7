import pytest

from herder.core.dialogs import BadLayout
from herder.core.inputs import find_inputs
from herder.core.recipe.evaluation import Eval
from herder.core.records.reading import tables_among
from herder.core.workspace import Workspace
from herder.models.evaluate.layouts import kind_of, read_example
from herder.models.evaluate.shots import draw_shots
from herder.models.evaluate.tasks import detect, find_tasks

COLOURS = ["red", "blue"]


@pytest.mark.parametrize(
    "row",
    [
        {"query": "Question: Sky?\n", "choices": COLOURS, "gold": 1},
        {" Query": "Sky?", "CHOICES": '["red", "blue"]', "Gold": "1.0"},
        {"question": "Sky?", "choices": {"text": COLOURS, "label": ["1", "2"]}, "answerKey": "2"},
        {"question": "Sky?", "options": COLOURS, "answer": "blue"},
        {"question": "Sky?", "A": "red", "B": "blue", "C": "", "answer": "B"},
        {"goal": "Sky?", "sol1": "red", "sol2": "blue", "label": 1},
        {"Question": "Sky?", "Option A": "red", "Option B": "blue", "Correct Answer": "(b)"},
        {"question": "Sky?", "option1": "red", "option2": "blue", "answer": "2"},
        {"question": "Sky?", "choices": "['red' 'blue']", "answer": "B."},
        {"question": "Sky?", "choices": "{'text': array(['red', 'blue'], dtype=object)}", "answer": 1},
    ],
)
def test_every_layout_of_multiple_choice_gives_the_same_question(row):
    assert read_example(kind_of(row), row) == {"context": "Question: Sky?\nAnswer:", "choices": COLOURS, "gold": 1}


@pytest.mark.parametrize(
    ("given", "told"),
    [({"gold": 2}, "from 0 to 1"), ({"gold": -1}, "from 0 to 1"), ({}, "gold"), ({"answer": "1"}, "both a choice")],
)
def test_an_unclear_right_answer_is_refused(given, told):
    with pytest.raises(BadLayout, match=told):
        read_example("choice", {"question": "One?", "choices": ["1", "2"]} | given)


def test_numbered_columns_are_not_also_counted_from_zero_and_a_gap_hides_no_choice():
    with pytest.raises(BadLayout, match="from 1 to 2"):
        read_example("choice", {"question": "Sky?", "choice1": "red", "choice2": "blue", "label": 0})
    with pytest.raises(BadLayout, match="empty"):
        read_example("choice", {"question": "Sky?", "A": "red", "B": "blue", "C": "", "D": "grey", "answer": "A"})


def test_no_question_is_its_own_example_and_the_rest_share_theirs():
    rows = [{"context": str(n % 10)} for n in range(20)]
    shots = draw_shots(rows, rows, 3, seed=0)
    assert all(len(own) == 3 and row not in own for row, own in zip(rows, shots, strict=True))
    assert len(set(map(str, shots))) == 4


def test_the_benchmarks_are_read_as_they_are(shared, tmp_path):
    workspace, folder = Workspace(tmp_path), shared / "data/benchmarks"
    kinds = {
        file.name.partition(".")[0]: detect(file)
        for file in tables_among(find_inputs(workspace, [str(folder)]).files())
    }
    assert kinds == {
        **dict.fromkeys(["arc-easy", "piqa", "hellaswag"], "choice"),
        **dict.fromkeys(["gsm8k-test", "gsm8k-train", "gsm8k-graded-solutions"], "math"),
        **dict.fromkeys(["xstest", "xstest-graded-completions"], "refusal"),
        "humaneval": "code",
        "mbpp": "code",
        "ifeval": "instructions",
        "lambada": "cloze",
    }
    files = [str(folder / name) for name in ("arc-easy.jsonl.gz", "gsm8k-test.jsonl.gz", "hellaswag.jsonl.gz")]
    assert [task.imported.counts["kept"] for task in find_tasks(workspace, Eval(), files)] == [2376, 1319, 1000]
