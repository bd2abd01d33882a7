from pathlib import Path

import numpy as np
import pytest

from herder.core.batches import deal
from herder.core.dialogs import prompt_identity, read_answers, read_dialog, read_preference, read_prompt
from herder.core.errors import UserError
from herder.core.imports import import_dialogs, import_preferences, import_prompts
from herder.core.jsonl import read_jsonl
from herder.core.messages import BadLayout
from herder.core.workspace import Workspace

ASK, YES, NO = (
    {"role": role, "content": text} for role, text in [("user", "Q"), ("assistant", "A"), ("assistant", "B")]
)


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [ASK, YES]},
        {"prompt": "Q", "completion": "A"},
        {"prompt": [ASK], "completion": [YES]},
        {"Instruction": "Q", "input": "", "Output": "A"},
        {"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]},
        {"messages": '[{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]'},
        {"messages": "", "prompt": "", "instruction": "Q", "completion": "", "output": "A"},
        {"input": "Q", "output": "A"},
        {"messages": [{"role": "prompter", "content": None, "text": "Q"}, YES | {"role": "model", "weight": 1}]},
    ],
)
def test_every_layout_gives_the_same_dialog(row):
    assert read_dialog(row) == {"messages": [ASK, YES]}
    assert read_prompt(row)["prompt"] == [ASK]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Q", "chosen": "A", "rejected": "B"},
        {"chosen": [ASK, YES], "rejected": [ASK, NO]},
        {"prompt": "Q", "chosen": [ASK, YES], "rejected": [ASK, NO]},
        {"chosen": "\n\nHuman: Q\n\nAssistant: A", "rejected": "\n\nHuman: Q\n\nAssistant: B"},
        {"prompt": "\n\nHuman: Q\n\nAssistant:", "chosen": "A", "rejected": "B", "edited": "", "strength": ""},
        {"conversations": [{"from": "human", "value": "Q"}], "chosen": {"from": "gpt", "value": "A"}, "rejected": NO},
        {"input": {"messages": [ASK]}, "preferred_output": [YES], "non_preferred_output": [NO]},
        {"Prompt": "Q", "Chosen Response": "A", "Rejected Response": "B"},
    ],
)
def test_every_layout_gives_the_same_preference(row):
    assert read_preference(row) == {"prompt": [ASK], "chosen": [YES], "rejected": [NO]}


@pytest.mark.parametrize("printed", [list, np.array], ids=["pandas", "datasets"])
def test_messages_that_python_printed_into_a_csv_are_messages(printed):
    ask = ASK | {"content": 'It\'s "Q",\n array([1], dtype=int) \\ 語'}
    row = {"chosen": str(printed([ask, YES])), "rejected": str(printed([ask, NO]))}
    assert read_preference(row) == {"prompt": [ask], "chosen": [YES], "rejected": [NO]}
    history = {"prompt": "Q", "history": str(printed([printed(["Q", "A"])]))}
    assert read_prompt(history)["prompt"] == [ASK, YES, ASK]


def test_an_answer_that_is_other_json_stays_text():
    for text in ('[{"role": "admin", "content": "x"}]', '{"value": 1}', "[{'role': 'user', 'id': 1}]"):
        assert read_dialog({"prompt": "Q", "completion": text})["messages"] == [ASK, YES | {"content": text}]


def test_what_a_row_says_beside_its_messages_is_never_lost_in_silence():
    dialog = read_dialog({"system_prompt": "S", "question": "Q", "response": "A"})
    assert dialog["messages"] == [{"role": "system", "content": "S"}, ASK, YES]
    call = {"name": "f", "arguments": {"a": 1}}
    dialog = read_dialog({"messages": [ASK, YES | {"function_call": call}], "functions": [{"name": "f"}]})
    assert (dialog["messages"][1]["tool_calls"][0]["function"], len(dialog["tools"])) == (call, 1)
    with pytest.raises(BadLayout, match="weight"):
        read_dialog({"messages": [ASK, YES | {"weight": 0}]})


def test_a_folder_gives_its_tables_and_blank_prompts_are_counted(tmp_path):
    (data := tmp_path / "data").mkdir()
    for name in ("README.md", "dataset_infos.json", "~$pairs.xlsx"):
        (data / name).write_text("{}")
    (data / "pairs.csv").write_text(
        "prompt,chosen,rejected,Score Chosen,Score Rejected\nQ,A,B,2,1\n,A,B,2,1\nQ,A,B,1,1"
    )
    counts = import_preferences(Workspace(tmp_path / "work"), [str(data)]).counts
    assert counts == {"read": 3, "kept": 1, "dropped": {"empty": 1, "tied": 1}}


def test_a_text_file_has_a_prompt_on_each_line(tmp_path):
    (tmp_path / "prompts.txt").write_text("Hello, you\n\nQ\n")
    rows = read_jsonl(
        import_prompts(Workspace(tmp_path / "work"), [str(tmp_path / "prompts.txt")]).path / "train.jsonl"
    )
    assert rows == [{"prompt": [ASK | {"content": "Hello, you"}]}, {"prompt": [ASK]}]


def test_a_bad_row_is_named_with_its_line(tmp_path, jsonl):
    rows = [{"prompt": "Q", "chosen": "A", "rejected": "B"}, {"prompt": "Q", "choosen": "A", "rejected": "B"}]
    message = r'prefs\.jsonl, line 2: "chosen" is missing\. This row has: prompt, choosen, rejected\.'
    with pytest.raises(UserError, match=message):
        import_preferences(Workspace(tmp_path), [jsonl("prefs.jsonl", rows)])


def test_bad_rows_are_skipped_and_counted_only_if_asked(tmp_path, jsonl):
    pair = {"prompt": "Q", "chosen": "A", "rejected": "B"}
    rows = [pair, {"prompt": "Q"}, pair | {"strength": "Tie"}, pair | {"score_chosen": "0.0", "Score_Rejected": 0}]
    file = Path(
        jsonl("prefs.jsonl", [*rows, pair | {"rejected": "A"}, pair | {"score_chosen": 2, "score_rejected": 1}])
    )
    file.write_text(file.read_text() + "{not json\n")
    imported = import_preferences(Workspace(tmp_path), [str(file)], skip=True)
    assert imported.counts == {"read": 7, "kept": 2, "dropped": {"bad_row": 2, "identical": 1, "tied": 2}}
    assert [notice.split(":")[0] for notice in imported.manifest["notices"]] == [
        f"prefs.jsonl, line {n}" for n in (2, 7)
    ]
    with pytest.raises(UserError, match="line 2"):
        import_preferences(Workspace(tmp_path), [str(file)])


def test_a_fault_that_hides_the_rest_of_a_file_is_never_skipped(tmp_path):
    (tmp_path / "a.json").write_text('[{"prompt": "Q", "completion": "A"},\n{"prompt" "Q"},\n{"prompt": "Q"}]')
    with pytest.raises(UserError, match="row 2"):
        import_dialogs(Workspace(tmp_path), [str(tmp_path / "a.json")], skip=True)


def test_samples_and_dialogs_can_be_scored():
    expected = {"prompt": [ASK], "samples": [{"text": "A"}, {"text": "B"}]}
    assert read_answers({"prompt": "Q", "Responses": ["A", "B"]}) == read_answers(expected) == expected
    assert read_answers({"messages": [ASK, YES, ASK, NO]}) == {"prompt": [ASK, YES, ASK], "completion": [NO]}


def test_held_out_prompts_are_in_no_training_data(tmp_path, jsonl):
    workspace = Workspace(tmp_path)
    pairs = jsonl("pairs.jsonl", [{"prompt": f"Ask {n % 50}", "chosen": f"A{n}", "rejected": "B"} for n in range(100)])
    seeds = jsonl("seeds.jsonl", [{"prompt": f"ASK  {n}", "completion": "A"} for n in range(50)])
    prompts = import_prompts(workspace, [pairs], hold_out=5)
    dialogs = import_dialogs(workspace, [seeds], prompts=prompts)
    preferences = import_preferences(workspace, [pairs], prompts=prompts)

    def asked(artifact, name):
        return set(map(prompt_identity, read_jsonl(artifact.path / f"{name}.jsonl")))

    train, validation, test = (asked(prompts, side) for side in ("train", "validation", "test"))
    assert (len(train), len(validation), len(test), len(train | validation | test)) == (40, 5, 5, 50)
    assert asked(dialogs, "dialogs") == asked(preferences, "preferences") == train
    assert asked(preferences, "validation") == validation
    assert preferences.counts == {"read": 100, "kept": 80, "dropped": {"held_out": 20}}


def test_rounds_share_nothing_until_the_data_runs_out():
    rounds = [deal(range(30), 10, number, "seed") for number in range(1, 5)]
    assert sorted(rounds[0] + rounds[1] + rounds[2]) == list(range(30))
    assert rounds[3] == rounds[0]


def test_the_real_files_load_as_they_are(shared, tmp_path):
    workspace, data = Workspace(tmp_path), shared / "data"
    dialogs = import_dialogs(workspace, [str(data / "dialogs")])
    assert dialogs.counts["kept"] == 999 + 6400 + 50 + 300
    for name, rows in [("train.jsonl.gz", 5527), ("edited.jsonl.gz", 292), ("sharegpt-dpo.json.gz", 300)]:
        assert import_preferences(workspace, [str(data / "preferences" / name)]).counts["read"] == rows
    transcripts = import_preferences(workspace, [str(data / "preferences" / "hh-transcripts.jsonl.gz")])
    assert {row["prompt"][-1]["role"] for row in read_jsonl(transcripts.path / "preferences.jsonl")} == {"user"}
