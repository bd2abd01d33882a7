"""Loading a model as it is stored, merging an adapter into it, and saving it."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from ...core.artifacts import Source
from ...core.errors import UserError
from ...core.storage import read_json
from ..folders import is_reward_model, load_tokenizer, load_weights, read_config, save_tokenizer
from .fp8 import quantize, save_quantized


def load_stored(source: Source, classifier: bool = False, **options: Any) -> Any:
    """Unlike a policy, a base model stays one."""
    if getattr(read_config(source), "quantization_config", None):
        raise UserError(f"{source.path} is already quantized. Export the model that it was made from.")
    kind = AutoModelForSequenceClassification if classifier or is_reward_model(source) else AutoModelForCausalLM
    return load_weights(source, kind, **options)


def merge_adapter(base: Source, adapter: Source, folder: Path) -> None:
    """In fp32, since bf16 would round much of the adapter away."""
    from ..posttrain.adapters import load_adapters

    classifier = read_json(Path(adapter.path, "adapter_config.json")).get("task_type") == "SEQ_CLS"
    model = load_stored(base, classifier, dtype=torch.float32, **({"num_labels": 1} if classifier else {}))
    try:
        load_adapters(model, Path(adapter.path)).merge_and_unload().save_pretrained(folder)
    except (RuntimeError, ValueError) as error:
        raise UserError(f"{adapter.path} does not fit {base.path}: {' '.join(str(error).split())[:300]}") from None
    own_tokenizer = Path(adapter.path, "tokenizer_config.json").exists()
    save_tokenizer(load_tokenizer(adapter if own_tokenizer else base), folder, "A merged model")


def write_weights(source: Source, fp8: str | None, folder: Path) -> dict[str, Any]:
    if fp8 and is_reward_model(source):
        raise UserError(f"{source.path} is a reward model, and --fp8 is for models that write text.")
    model = load_stored(source)
    facts = {"architecture": type(model).__name__, "parameters": model.num_parameters(), "fp8": fp8}
    if fp8:
        quantize(model, fp8)
        save_quantized(model, fp8, folder)
    else:
        model.save_pretrained(folder)
    save_tokenizer(load_tokenizer(source), folder, "An exported model")
    return facts
