"""A model as it was saved. A base model is given no chat tokens here, since they would shift its odds."""

from typing import Any

from transformers import AutoModelForCausalLM

from ...core.artifacts import Source
from ...core.errors import UserError
from ..folders import is_reward_model, loading
from ..hardware import Hardware


def load_as_saved(source: Source, hardware: Hardware) -> Any:
    if is_reward_model(source):
        raise UserError(f"{source.path} is a reward model. Name it with --reward, and evaluate one that writes text.")
    with loading(source):
        model = AutoModelForCausalLM.from_pretrained(source.path, revision=source.revision, dtype=hardware.dtype)
    return model.to(hardware.device).eval()
