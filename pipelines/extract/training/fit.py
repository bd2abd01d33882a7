"""Fit the network's weights to labelled pages."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch.nn import functional

from ..model import row_table
from ..network import ROUNDS, Backend, Graph, connect, forward
from ..tokens import Array, Tokens
from .examples import Example

EMBEDDING, STATE, OUTER, MESSAGE = 16, 64, 32, 16
EPOCHS, PAGES_PER_STEP, RATE, DECAY = 20, 8, 4e-3, 0.4
# A token has to be in use on this many domains, so that none stands for one site.
MIN_DOMAINS = {"words": 25, "labels": 8}
TOKEN_DROPOUT = 0.4
# On some pages all words or classes are hidden, as they are on a page in a language that was never seen.
BLIND_PAGES = {"words": 0.25, "labels": 0.1}
DROPOUT = 0.15
SNIPPET_WEIGHT = 0.08
F1_WEIGHT = 0.3
SOURCE_WEIGHTS = {"articles": 5.0, "plain": 0.5}

Weights = dict[str, torch.Tensor]
TORCH = Backend(
    take=lambda rows, indices: rows.index_select(0, indices),
    join=lambda parts: torch.cat(parts, 1),
    running=lambda rows: functional.pad(rows.cumsum(0), (0, 0, 1, 0)),
    relu=lambda values: values.relu() * (torch.rand(values.shape[1]) > DROPOUT) / (1 - DROPOUT),
)
INTO_CONTAINERS = frozenset({"parent", "grandparent", "above", "tour"})


def fit(examples: Sequence[Example], seed: int = 0) -> dict[str, Array]:
    torch.manual_seed(seed)
    # An empty reference is more often a fault in the labels than a page with nothing to keep.
    examples = [example for example in examples if not example.share.any() or example.label @ example.share > 0.2]
    random = np.random.default_rng(seed)
    buckets = {name: vocabulary(examples, name) for name in MIN_DOMAINS}
    rows = {name: row_table(known) for name, known in buckets.items()}
    weights = initial_weights(examples[0], buckets)
    graphs = [connect(example.page) for example in examples]
    steps = -(-len(examples) // PAGES_PER_STEP)
    optimizer = torch.optim.AdamW(weights.values(), RATE, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=EPOCHS * steps, pct_start=0.1)
    average = {name: weight.detach().clone() for name, weight in weights.items()}
    for _ in range(EPOCHS):
        for indices in np.array_split(random.permutation(len(examples)), steps):
            batch = [examples[index] for index in indices]
            blocks, containers = inputs(weights, batch, rows, random)
            logits = forward(weights, blocks, containers, join_graphs([graphs[index] for index in indices]), TORCH)
            optimizer.zero_grad()
            loss(logits, batch).backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
            optimizer.step()
            schedule.step()
            for name, weight in weights.items():
                average[name].lerp_(weight.detach(), 0.5 / steps)
    arrays = {name: weight.numpy().astype(np.float16) for name, weight in average.items()}
    return arrays | {f"{name}_buckets": known for name, known in buckets.items()}


def vocabulary(examples: Sequence[Example], name: str) -> Array:
    by_domain = defaultdict(set)
    for example in examples:
        by_domain[example.domain].update(np.unique(getattr(example.page, name).buckets).tolist())
    domains = Counter(bucket for buckets in by_domain.values() for bucket in buckets)
    common = [bucket for bucket, count in domains.most_common(2**15 - 1) if count >= MIN_DOMAINS[name]]
    return np.array(sorted(common), np.int32)


def initial_weights(example: Example, buckets: dict[str, Array]) -> Weights:
    shapes = {
        "block": (example.page.blocks.shape[1] + 3 * EMBEDDING, STATE),
        "container": (example.page.containers.shape[1] + EMBEDDING, OUTER),
        "score": (STATE, 1),
    }
    for number in range(ROUNDS):
        shapes[f"message{number}"] = (STATE, MESSAGE)
        shapes[f"up{number}"] = (OUTER + 2 * MESSAGE, OUTER)
        shapes[f"down{number}"] = (STATE + 7 * MESSAGE + 3 * OUTER, STATE)
    weights = {name: torch.randn(shape) * 0.7 / shape[0] ** 0.5 for name, shape in shapes.items()}
    weights |= {f"{name}_bias": torch.zeros(shape[1]) for name, shape in shapes.items()}
    weights |= {name: torch.randn(len(known), EMBEDDING) * 0.02 for name, known in buckets.items()}
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def embed(
    table: torch.Tensor, pages: list[Tokens], counts: list[int], rows: Array, blind: float, random: np.random.Generator
) -> torch.Tensor:
    """All pages' bags. A dropped token is dropped all over its page, or the other blocks would give it away."""
    kept, bags = [], []
    for tokens, offset in zip(pages, np.cumsum([0, *counts]), strict=False):
        page_rows = rows[tokens.buckets]
        keep = (page_rows >= 0) & (random.random(1021)[page_rows % 1021] > TOKEN_DROPOUT) & (random.random() > blind)
        kept.append(page_rows[keep])
        bags.append(tokens.bags[keep] + offset)
    bag = np.concatenate(bags)
    scale = (np.bincount(bag, minlength=sum(counts)) + 1).astype(np.float32) ** -0.5
    matrix = csr_array((scale[bag], (bag, np.concatenate(kept))), shape=(sum(counts), len(table)))
    return SparseProduct.apply(table, matrix)


class SparseProduct(torch.autograd.Function):
    """SciPy is several times as fast at this as torch on a CPU."""

    @staticmethod
    def forward(context: Any, dense: torch.Tensor, matrix: csr_array) -> torch.Tensor:
        context.matrix = matrix
        return torch.from_numpy(matrix @ dense.detach().numpy())

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return torch.from_numpy(context.matrix.T @ gradient.numpy()), None


def inputs(
    weights: Weights, batch: list[Example], rows: dict[str, Array], random: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    pages = [example.page for example in batch]
    sizes = [(len(page.blocks), len(page.blocks), len(page.containers)) for page in pages]
    words, labels = (
        embed(weights[name], [getattr(page, name) for page in pages], counts, rows[name], BLIND_PAGES[name], random)
        for name, counts in (("words", [size[0] for size in sizes]), ("labels", [sum(size) for size in sizes]))
    )
    parts = labels.split([part for size in sizes for part in size])
    own, inner, outer = (torch.cat(parts[start::3]) for start in range(3))
    blocks = torch.from_numpy(np.concatenate([page.blocks for page in pages]))
    containers = torch.from_numpy(np.concatenate([page.containers for page in pages]))
    return TORCH.join([blocks, words, own, inner]), TORCH.join([containers, outer])


def join_graphs(graphs: list[Graph]) -> Graph:
    """Several pages as one, with each page's indices moved past those of the pages before it."""
    blocks = np.cumsum([0] + [len(graph.parent) for graph in graphs])
    containers = np.cumsum([0] + [len(graph.first) for graph in graphs])
    fields = []
    for name, parts in zip(Graph._fields, zip(*graphs, strict=True), strict=True):
        offsets = containers if name in INTO_CONTAINERS else 2 * containers if name == "tour_place" else blocks
        moved = [part + offset if part.ndim == 1 else part for part, offset in zip(parts, offsets, strict=False)]
        fields.append(torch.from_numpy(np.concatenate(moved)))
    return Graph(*fields)


def loss(logits: torch.Tensor, batch: list[Example]) -> torch.Tensor:
    """Cross-entropy, by each block's share of its page, plus one less the page's expected F1."""
    label = np.concatenate([example.label for example in batch])
    share = torch.from_numpy(np.concatenate([example.share for example in batch]))
    page = torch.repeat_interleave(torch.tensor([len(example.label) for example in batch]))
    target = torch.from_numpy(np.nan_to_num(label))
    weight = torch.from_numpy(np.concatenate([block_weights(example) for example in batch]))
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none") * weight
    chosen = logits.sigmoid() * share
    sums = torch.zeros(len(batch), 4).index_add(
        0, page, torch.stack([entropy, chosen * target, chosen, share * target], 1)
    )
    f1 = (2 * sums[:, 1] + 0.02) / (sums[:, 2] + sums[:, 3] + 0.02)
    sources = torch.tensor([SOURCE_WEIGHTS.get(example.source, 1.0) for example in batch])
    return ((sums[:, 0] + F1_WEIGHT * (1 - f1)) * sources).mean()


def block_weights(example: Example) -> Array:
    if not example.share.any():
        return np.where(np.isnan(example.label), 0, SNIPPET_WEIGHT).astype(np.float32)
    weights = example.share + 0.1 / len(example.share)
    return weights / max(float(weights.sum()), 1) ** 0.7
