"""How likely a model finds each token of a continuation. Multiple choice and perplexity come to this."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ...core.artifacts import Source
from ...core.chat_tokens import common_length
from ...core.errors import UserError
from ...core.tool_messages import Message
from ..attention import sharing
from ..folders import context_of, load_as_saved, load_format, load_policy
from ..hardware import Hardware
from ..memory import inference_tokens
from ..prefix import lay_out, logits_only_at
from ..probe import shares_prefixes
from ..ranks import counting, spread
from .plain import Pair

# So many rows of logits are normalised at once. On a CPU they then stay in its cache.
CPU_ROWS, GPU_ROWS = 16, 2048


class Likelihood(NamedTuple):
    log_probs: np.ndarray
    greedy: bool
    """Whether each token was the likeliest."""

    @property
    def total(self) -> float:
        return float(self.log_probs.sum(dtype=np.float64))


def cut_runs(sequences: Sequence[Sequence[int]], tokens: int, shared: bool) -> Iterator[range]:
    """Runs of sorted sequences, each of which fills a pass. A long shared beginning gets as much room again."""
    start = size = 0
    for number, ids in enumerate(sequences):
        common = common_length(sequences[number - 1], ids) if shared and number > start else 0
        size = size + len(ids) - common if shared else len(ids) * (number - start + 1)
        if number > start and size > max(tokens, 2 * common):
            yield range(start, number)
            start, size = number, len(ids)
    if sequences:
        yield range(start, len(sequences))


@torch.inference_mode()
def likelihoods(model: Any, pairs: Sequence[Pair], hardware: Hardware) -> list[Likelihood]:
    """Whatever pairs begin with in common is computed once: examples, a question, and the like starts of answers."""
    shared = shares_prefixes(model)
    found: dict[int, Likelihood] = {}
    update = counting("scoring", len(pairs))
    read = [array("i", context) + array("i", ending[:-1]) for context, ending in pairs]
    order = sorted(range(len(pairs)), key=lambda number: read[number] if shared else len(read[number]))
    for run in cut_runs([read[number] for number in order], inference_tokens(model, hardware), shared):
        part = order[run.start : run.stop]
        # One long sequence needs no mask, which would grow with the square of its length.
        scored = one_pass(model, [read[n] for n in part], [pairs[n][1] for n in part], shared and len(part) > 1)
        found.update(zip(part, scored, strict=True))
        update(len(found))
    return [found[number] for number in range(len(pairs))]


def one_pass(
    model: Any, sequences: Sequence[Sequence[int]], endings: Sequence[Sequence[int]], shared: bool
) -> list[Likelihood]:
    inputs, paths = lay_out(model, sequences, shared)
    predictors = np.concatenate([path[-len(ending) :] for path, ending in zip(paths, endings, strict=True)])
    places, rows, targets = (
        torch.as_tensor(values, device=model.device)
        for values in (*np.unique(predictors, return_inverse=True), np.concatenate(endings))
    )
    with sharing(model) if shared else nullcontext(), logits_only_at(model, places):
        logits = model(**inputs).logits[0]
    pieces = logits.split(CPU_ROWS if logits.is_cpu else GPU_ROWS)
    sums_and_best = [(piece.float().logsumexp(-1), piece.argmax(-1)) for piece in pieces]
    sums, best = map(torch.cat, zip(*sums_and_best, strict=True))
    if not sums.isfinite().all():
        raise UserError("The model's logits are not finite, so there is nothing to score.")
    cuts = np.cumsum(list(map(len, endings)))[:-1]
    log_probs = np.split((logits[rows, targets] - sums[rows]).cpu().numpy(), cuts)
    hits = np.split((best[rows] == targets).cpu().numpy(), cuts)
    return [Likelihood(own, bool(hit.all())) for own, hit in zip(log_probs, hits, strict=True)]


def measure(source: Source, pairs: Sequence[Pair], hardware: Hardware, chat: bool = False) -> list[Likelihood]:
    """On all ranks. With `chat`, the tokens are those of the model's chat format."""
    shares = spread(partial(measure_share, source, pairs, chat), source, hardware)
    return [likelihood for share in shares for likelihood in share]


def measure_share(source: Source, pairs: Sequence[Pair], chat: bool, hardware: Hardware) -> list[Likelihood]:
    start, end = (len(pairs) * rank // hardware.size for rank in (hardware.rank, hardware.rank + 1))
    if chat:
        model = load_policy(source, hardware.device, hardware.dtype).model
    else:
        model = load_as_saved(source, hardware.device, hardware.dtype)
    return likelihoods(model, pairs[start:end], hardware)


def likeliest_replies(
    source: Source, prompts: Sequence[list[Message]], replies: Sequence[str], hardware: Hardware
) -> list[str | None]:
    """For each prompt, the reply that the model would most likely begin with. None if the prompt is too long."""
    format, context = load_format(source), context_of(source)
    endings = [format.encoder.plain(reply).ids for reply in replies]
    encoded = dict(enumerate(format.prompts((prompt, None) for prompt in prompts)))
    encoded = {number: ids for number, ids in encoded.items() if len(ids) + max(map(len, endings)) <= context}
    found = measure(source, [(ids, ending) for ids in encoded.values() for ending in endings], hardware, chat=True)
    chances = np.array([own.total for own in found]).reshape(-1, len(replies))
    chances = np.exp(chances - chances.max(1, keepdims=True))
    # "Score: 1" is the beginning of "Score: 10", and must not be given its chance as well.
    longer = np.array([[other != own == other[: len(own)] for own in endings] for other in endings])
    chosen = dict(zip(encoded, (chances - chances @ longer).argmax(1), strict=True))
    return [replies[chosen[number]] if number in chosen else None for number in range(len(prompts))]
