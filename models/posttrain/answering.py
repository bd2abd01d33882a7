"""A model's answers to rows of prompts, in batches that are saved as they finish."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...core.artifacts import Source, digest, read_json, write_json
from ...core.dialogs import Row
from ...core.errors import UserError
from ...core.progress import counting
from ...core.recipe.posttrain import Decoding
from ..folders import load_policy
from ..hardware import Hardware
from ..sampler import generate


def batches(prompts: dict[int, list[int]], k: int, decoding: Decoding, prefill: int, cache: int) -> Iterator[list[int]]:
    """Prompts of like length, as many as fit both a prefill and the cache."""
    batch: list[int] = []
    for index in sorted(prompts, key=lambda index: len(prompts[index])):
        count, length = len(batch) + 1, len(prompts[index])
        if batch and (count * length > prefill or count * (length + k * decoding.max_new_tokens) > cache):
            yield batch
            batch = []
        batch.append(index)
    yield batch


def answer(
    source: Source,
    rows: Sequence[Row],
    k: int,
    decoding: Decoding,
    seed: Sequence[int],
    hardware: Hardware,
    scratch: Path,
) -> list[Row]:
    """Copy each row with its `samples`: none, if the prompt leaves them no room in the model's context."""
    loaded = load_policy(source, hardware.device)
    system = [{"role": "system", "content": decoding.system}] if decoding.system else []
    encoded = [
        loaded.format.prompt((system if row["prompt"][0]["role"] != "system" else []) + row["prompt"], row.get("tools"))
        for row in rows
    ]
    prompts = {index: ids for index, ids in enumerate(encoded) if len(ids) + decoding.max_new_tokens <= loaded.context}
    if not prompts:
        raise UserError(
            f"No prompt leaves room for max_new_tokens ({decoding.max_new_tokens}) in the model's context "
            f"({loaded.context} tokens). Lower max_new_tokens."
        )
    update, answered, stops = counting("prompts", len(prompts)), dict[int, list[Row]](), loaded.stops
    for batch in batches(prompts, k, decoding, hardware.pass_tokens(loaded.model), hardware.cache_tokens(loaded.model)):
        ids = [prompts[index] for index in batch]
        saved = scratch / f"{digest(source.key, list(seed), k, ids)}.json"
        if not saved.exists():
            with hardware.autocast():
                write_json(saved, generate(loaded.model, ids, k, decoding, stops, seed))
        for index, samples in zip(batch, read_json(saved), strict=True):
            texts = loaded.format.tokenizer.backend_tokenizer.decode_batch([tokens for tokens, _ in samples], False)
            answered[index] = [
                {"text": text.strip(), "tokens": len(tokens), "stopped": stopped}
                for text, (tokens, stopped) in zip(texts, samples, strict=True)
            ]
        update(len(answered))
    return [row | {"samples": answered.get(index, [])} for index, row in enumerate(rows)]
