"""A forward pass over a text, step by step."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ...core.artifacts import Source
from ...core.errors import UserError
from ..hub import fetched
from .llama import softmax
from .loading import load_oracle

MOST_TOKENS, LIKELIEST = 1024, 10


def explain(source: Source, text: str) -> dict[str, Any]:
    model, steps = load_oracle(source), list[dict[str, Any]]()
    try:
        tokenizer = Tokenizer.from_file(str(fetched(source, "tokenizer.json") / "tokenizer.json"))
    except Exception as error:  # The library raises nothing narrower.
        raise UserError(f"{source.path} has no tokenizer.json that can be read: {error}") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    ids = tokenizer.encode(text.encode(errors="replace").decode()).ids
    most = min(MOST_TOKENS, model.config.get("max_position_embeddings", MOST_TOKENS))
    if not 0 < len(ids) <= most:
        raise UserError(f"The text has {len(ids):,} tokens, and this takes from 1 to {most:,}.")

    def watch(name: str, axes: str, result: np.ndarray) -> None:
        done = sum(step["step"] == "residual stream" for step in steps)
        inside = any(step["step"] == "embedding" for step in steps) and done < model.config["num_hidden_layers"]
        size = float(np.sqrt(np.mean(result**2)))
        steps.append(
            {"layer": done if inside else None, "step": name, "axes": axes, "shape": result.shape, "rms": size}
        )

    def token(number: int) -> dict[str, Any]:
        return {"id": number, "token": tokenizer.decode([number], skip_special_tokens=False)}

    model.watch = watch
    logits = model(ids)[-1]
    chances = softmax(logits)
    likeliest = np.argsort(-logits, kind="stable")[:LIKELIEST].tolist()
    coming = [token(number) | {"probability": chances[number], "logit": logits[number]} for number in likeliest]
    return {"tokens": list(map(token, ids)), "steps": steps, "next": coming}
