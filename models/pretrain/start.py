"""A Hugging Face checkpoint to start from. Its shape is known without loading it, or torch."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ...core.artifacts import Source
from ...core.errors import UserError
from ...core.inputs import find_model
from ...core.recipe.pretrain import Pretrain
from ...core.recipe.shape import Shape, rate_for
from ...core.storage import read_json
from ..hub import fetched

# A trained model has been annealed, and a full rate would undo much of that.
CONTINUED_RATE = 0.1


def llama_settings(source: Source) -> dict[str, Any]:
    """Its `config.json`, with RoPE's settings in one place, however they were written."""
    try:
        settings = read_json(fetched(source, "config.json") / "config.json")
        if (family := settings.get("model_type")) != "llama" or settings.get("quantization_config"):
            kind = "quantised" if family == "llama" else f'of the type "{family}"'
            raise UserError(f"{source.path} is {kind}, and this takes a plain Llama.")
        rope = settings.get("rope_parameters") or settings.get("rope_scaling") or {}
        usual = {"rope_type": rope.get("type", "default"), "rope_theta": settings.get("rope_theta", 10_000)}
        settings["rope_parameters"] = usual | rope
        shape_of(settings)
    except (AttributeError, KeyError, ValidationError, ValueError) as error:
        raise UserError(f"{source.path} has a config.json that is not a Llama's: {error!r}") from None
    return settings


def shape_of(settings: dict[str, Any]) -> Shape:
    return Shape(
        layers=settings["num_hidden_layers"],
        width=settings["hidden_size"],
        ffn=settings["intermediate_size"],
        heads=settings["num_attention_heads"],
        kv_heads=settings.get("num_key_value_heads") or settings["num_attention_heads"],
        head_width=settings.get("head_dim"),
        rope_theta=settings["rope_parameters"]["rope_theta"],
        tie_embeddings=settings.get("tie_word_embeddings", False),
    )


def weights_folder(source: Source) -> Path:
    folder = fetched(source, "config.json", "tokenizer.json", "model*.safetensors")
    if not any(folder.glob("*.safetensors")):
        raise UserError(f"{source.path} has no safetensors. transformers' `save_pretrained` writes them.")
    return folder


def settle(config: Pretrain) -> tuple[Pretrain, Source | None]:
    """The settings with the shape of `start`, and a rate for it unless one is given."""
    if not config.start:
        return config, None
    source = find_model(config.start)
    settings, optimizer = llama_settings(source), config.optimizer
    if (rope := settings["rope_parameters"]["rope_type"]) in ("dynamic", "longrope"):
        raise UserError(f"{config.start} has {rope} RoPE, which would depend on how a batch is cut.")
    shape = shape_of(settings)
    if "peak_rate" not in optimizer.model_fields_set:
        optimizer = optimizer.model_copy(update={"peak_rate": CONTINUED_RATE * rate_for(shape.parameters(0))})
    return config.model_copy(update={"model": shape, "optimizer": optimizer}), source


def check_vocabulary(model: Path, tokenizer: Path, name: str) -> None:
    """The model may have tokens that the corpus lacks, such as a chat template's."""
    from tokenizers import Tokenizer

    ours = theirs = Tokenizer.from_file(str(tokenizer / "tokenizer.json")).get_vocab()
    if (model / "tokenizer.json").is_file():
        theirs = Tokenizer.from_file(str(model / "tokenizer.json")).get_vocab()
    if not ours.items() <= theirs.items() or max(ours.values()) >= read_json(model / "config.json")["vocab_size"]:
        raise UserError(
            f"The corpus's tokens are not those of {name}. Make them with `herder corpus --tokenizer {name}`, "
            "or set tokenizer.name."
        )
