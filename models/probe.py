"""Whether a model gives the same results when its sequences share their beginnings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .attention import Trie, sharing

PROBE = [[11, 12, 13, 14, 15, 16], [11, 12, 13, 21, 22, 23], [31, 32, 33, 34, 35, 36]]


def shares_prefixes(model: Any) -> bool:
    """If not, each sequence gets a row of its own, which is slower and is right for any causal model."""
    if not hasattr(model, "herder_shares"):
        model.herder_shares = looks_plain(model) and passes_probe(model)
    return model.herder_shares


def looks_plain(model: Any) -> bool:
    """What a short probe could miss: chunked or sparse attention, and recurrent layers that are still weak."""
    config = model.config.get_text_config()
    others = set(getattr(config, "layer_types", None) or []) - {"full_attention", "sliding_attention"}
    unusual = any(getattr(config, name, None) for name in ("attention_chunk_size", "index_topk"))
    mixes = any(isinstance(layer, torch.nn.Conv1d) for layer in model.modules())
    return model._supports_attention_backend and not (others or unusual or mixes)


@contextmanager
def probing(model: Any) -> Iterator[None]:
    """No dropout, and a window that the probe outgrows."""
    config, training = model.config.get_text_config(), model.training
    if window := getattr(config, "sliding_window", None):
        config.sliding_window = 3
    try:
        model.eval()
        with torch.no_grad(), torch.autocast(model.device.type, enabled=False):
            yield
    finally:
        model.train(training)
        if window:
            config.sliding_window = window


def passes_probe(model: Any) -> bool:
    trie = Trie(PROBE, model.device)
    with probing(model):
        if getattr(model, "hf_quantizer", None):  # It may unpack its weights only when the whole model is first called.
            model(input_ids=torch.tensor(PROBE, device=model.device), use_cache=False)
        alone = model.base_model(input_ids=torch.tensor(PROBE, device=model.device), use_cache=False)[0].float()
        try:
            with sharing(model):
                row = model.base_model(**trie.inputs())[0][0].float()
        except (AttributeError, NotImplementedError, TypeError, ValueError):
            return False
    together = torch.stack([row[path] for path in trie.paths])
    return bool((together - alone).norm() <= (1e-3 if model.dtype == torch.float32 else 0.1) * alone.norm())
