"""LoRA. PEFT changes the model in place, so the trainer goes on calling the model itself."""

import warnings
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from peft.tuners.lora import LoraLayer

from ...core.errors import UserError
from ...core.recipe.training import Lora
from ..folders import Loaded


def add_adapters(loaded: Loaded, config: Lora) -> PeftModel:
    """A reward model's head, and the embeddings of chat tokens that are new to the model, are trained too."""
    model, taught = loaded.model, loaded.format.taught
    tables = [model.get_input_embeddings(), model.get_output_embeddings()]
    # PEFT follows a tie between the two by itself.
    tables = tables[:1] if tables[1] is None or tables[0].weight is tables[1].weight else tables
    fresh = {name: taught.tokens for name, layer in model.named_modules() if taught and layer in tables}
    settings = LoraConfig(
        r=config.rank,
        lora_alpha=config.alpha,
        lora_dropout=config.dropout,
        target_modules=list(config.modules) or "all-linear",
        task_type="CAUSAL_LM" if model.can_generate() else "SEQ_CLS",
        trainable_token_indices=fresh or None,
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            return get_peft_model(model, settings)
    except ValueError as error:
        raise UserError(f"lora.modules does not suit this model: {error}") from None


def load_adapters(model: Any, folder: Path) -> PeftModel:
    with warnings.catch_warnings(action="ignore"):
        return PeftModel.from_pretrained(model, folder, is_trainable=True, torch_device="cpu")


def shrink_frozen(model: Any, dtype: torch.dtype) -> None:
    """Autocast would round these matrices for each product anyway."""
    for layer in model.modules():
        if isinstance(layer, LoraLayer) and isinstance(base := layer.get_base_layer(), torch.nn.Linear):
            base.to(dtype)
