import pytest
import torch

from herder.core.artifacts import Draft
from herder.core.inputs import find_model
from herder.core.recipe.training import Dpo
from herder.models.folders import load_policy
from herder.models.hardware import Hardware


@pytest.fixture
def hardware():
    return Hardware("cpu", "fp32", micro_batch_tokens=8192, checkpoint_seconds=600)


@pytest.fixture
def job(base, rankings, tmp_path):
    """A training job on the rankings, or for SFT on their chosen dialogs."""
    from herder.models.posttrain.training import Job

    def make(kind, name="run", model=base, rows=None, validate=False, **settings):
        draft, rows = Draft(tmp_path / name), rows or rankings
        draft.scratch.mkdir(parents=True, exist_ok=True)
        if kind.stage == "SFT" and "chosen" in rows[0]:
            rows = [{"messages": row["prompt"] + row["chosen"]} for row in rows]
        return Job(draft, find_model(model), rows, rows * validate, Dpo(**settings), 0, tmp_path / "artifacts")

    return make


@pytest.fixture
def policy(base):
    return load_policy(find_model(base), "cpu")


@pytest.fixture
def rankings():
    def reply(text):
        return [{"role": "assistant", "content": text}]

    rows = []
    for n in range(7):
        prompt = [{"role": "user", "content": "Name some fruits. " * (1 + n % 3)}]
        prompt += [*reply("1. fig"), {"role": "user", "content": "More."}] * (n % 2)
        rows.append({"prompt": prompt, "chosen": reply("1. apple " * (1 + n)), "rejected": reply(f"{n}. zinc")})
    rows[2]["edited"] = reply("1. pear")
    return rows


@pytest.fixture
def plain_log_probs():
    """The log-probability of each token of a reply, from a forward pass over that dialog alone."""

    def compute(model, tokenizer, prompt, reply):
        start = len(tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_dict=False))
        ids = torch.tensor(tokenizer.apply_chat_template(prompt + reply, return_dict=False))
        return (
            model(ids[None], use_cache=False)
            .logits[0, start - 1 : -1]
            .log_softmax(-1)
            .gather(1, ids[start:, None])[:, 0]
        )

    return compute
