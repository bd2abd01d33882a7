"""What a model's config says of it."""

from typing import Any


def context_length(config: Any) -> int:
    config = config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    # Past its original length LongRoPE changes its frequencies for the whole batch, short sequences too.
    original = rope.get("rope_type") == "longrope" and rope.get("original_max_position_embeddings")
    return original or getattr(config, "max_position_embeddings", None) or 1 << 30


def keep_lower_layers(config: Any, share: float) -> None:
    """Settings with an item for each layer, such as `layer_types`, are cut too."""
    config = config.get_text_config()
    layers = config.num_hidden_layers
    kept = max(1, round(share * layers))
    for name, value in list(vars(config).items()):
        if "layer" in name and isinstance(value, list) and len(value) == layers:
            setattr(config, name, value[:kept])
    config.num_hidden_layers = kept


def end_tokens(model: Any, *others: int | None) -> list[int]:
    """Those at which the model is set to stop writing, and any `others`."""
    ends = model.generation_config.eos_token_id
    ends = ends if isinstance(ends, list) else [ends]
    return sorted({token for token in [*ends, *others] if token is not None})
