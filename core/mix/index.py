"""Write a mix: each part's documents in a random order, shuffled on disk a partition at a time."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..artifacts import Draft, Outcome
from ..progress import counting
from ..recipe.mix import Mix
from ..storage import file_names, remove_folder, write_json
from ..tokens import read_index
from .grouping import Grouping, Part, band_cutoffs
from .loader import INDEX, PLAN
from .shares import by_group, check_supply, share_out
from .streams import DOCUMENT

PARTITION_DOCUMENTS = 4_000_000
ENTRY = np.dtype([("part", "<i4"), ("key", "<f8"), *DOCUMENT.descr[:-1]])


def shards_in(tokens: Path) -> list[Path]:
    return [tokens / name for name in file_names(tokens) if name.endswith(".idx")]


@dataclass
class Stock:
    """What the shards hold."""

    documents: Counter[Part] = field(default_factory=Counter)
    tokens: Counter[Part] = field(default_factory=Counter)
    barred: int = 0
    """The documents that annealing may not train on."""
    seen: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Each facet's values."""
    file_sizes: dict[str, int] = field(default_factory=dict)
    dtype: str = ""


def take_stock(shards: Sequence[Path], grouping: Grouping) -> Stock:
    stock = Stock()
    for shard in shards:
        (parts, places), (lengths, dtype) = grouping.split(shard, stock.seen), read_index(shard)
        stock.dtype = dtype.str
        stock.file_sizes[shard.with_suffix(".bin").name] = int(lengths.sum(dtype=np.int64)) * dtype.itemsize
        for part, count, size in zip(parts, np.bincount(places), np.bincount(places, lengths), strict=True):
            if part is None:
                stock.barred += int(count)
            else:
                stock.documents[part] += int(count)
                stock.tokens[part] += int(size)
    return stock


def scatter(shards: Sequence[Path], grouping: Grouping, numbers: dict[Part, int], count: int, folder: Path) -> None:
    """A document's key does not depend on the grouping, so a part has the same order in every mix."""
    remove_folder(folder)
    folder.mkdir()
    update = counting("shards", len(shards))
    for number, shard in enumerate(shards):
        (parts, places), (lengths, _) = grouping.split(shard), read_index(shard)
        entries = np.empty(len(lengths), ENTRY)
        entries["part"] = np.array([numbers.get(part, -1) if part else -1 for part in parts])[places]
        entries["key"], entries["shard"] = np.random.default_rng(number).random(len(lengths)), number
        entries["length"], entries["start"] = lengths, np.cumsum(lengths, dtype=np.int64) - lengths
        entries = entries[entries["part"] >= 0]
        entries = entries[np.argsort(entries["key"])]
        bounds = np.searchsorted((entries["key"] * count).astype(np.int64), np.arange(count + 1))
        for partition in np.flatnonzero(np.diff(bounds)):
            with (folder / str(partition)).open("ab") as file:
                file.write(entries[bounds[partition] : bounds[partition + 1]].tobytes())
        update(number + 1)


def gather(folder: Path, firsts: Sequence[int], path: Path) -> None:
    places, ends = list(firsts), [0] * len(firsts)
    with path.open("wb") as file:
        for name in sorted(file_names(folder), key=int):
            entries = np.fromfile(folder / name, ENTRY)
            entries = entries[np.lexsort((entries["key"], entries["part"]))]
            for part, bounds in enumerate(pairwise(np.searchsorted(entries["part"], np.arange(len(firsts) + 1)))):
                own = entries[slice(*bounds)]
                documents = np.empty(len(own), DOCUMENT)
                for column in ("shard", "length", "start"):
                    documents[column] = own[column]
                documents["end"] = ends[part] + np.cumsum(own["length"], dtype=np.int64)
                file.seek(places[part] * DOCUMENT.itemsize)
                file.write(documents.tobytes())
                places[part] += len(own)
                ends[part] += int(own["length"].sum(dtype=np.int64))
            (folder / name).unlink()


def write_mix(tokens: Path, config: Mix, phase: str, draft: Draft) -> Outcome:
    shards, weights = shards_in(tokens), config.phases()[phase]
    bands = sorted(config.bands, key=config.bands.__getitem__)
    grouping = Grouping([*weights], [*config.by], [*config.topic_caps], bands, config.validation, phase == "annealing")
    if "quality" in grouping.facets:
        grouping.cutoffs = band_cutoffs(shards, config.bands)
    stock = take_stock(shards, grouping)
    held_out = {part: size for part, size in sorted(stock.tokens.items()) if part.held_out}
    supply = {part: size for part, size in sorted(stock.tokens.items()) if not part.held_out}
    setting = "mix.weights" if weights == config.weights else f"mix.{'changes' if 'after' in phase else phase}"
    check_supply(setting, weights, config.topic_caps, supply, stock.seen)
    shares = {part: share for part, share in share_out(setting, weights, config.topic_caps, supply).items() if share}
    listed = [*shares, *held_out]
    *firsts, total = accumulate((stock.documents[part] for part in listed), initial=0)
    numbers = {part: number for number, part in enumerate(listed)}
    scatter(shards, grouping, numbers, math.ceil(total / PARTITION_DOCUMENTS), draft.scratch / "partitions")
    gather(draft.scratch / "partitions", firsts, draft.path / INDEX)
    plan = [
        part._asdict()
        | {"weight": shares.get(part, 0), "first": first}
        | {"documents": stock.documents[part], "tokens": stock.tokens[part]}
        for part, first in zip(listed, firsts, strict=True)
    ]
    stored = {"dtype": stock.dtype, "shards": stock.file_sizes}
    write_json(draft.path / PLAN, {"parts": plan, "grouping": asdict(grouping)} | stored)
    order = {name: number for number, name in enumerate(weights)}
    metrics: dict[str, Any] = {
        "weights": dict(sorted(by_group(shares).items(), key=lambda item: order.get(item[0], 0))),
        "tokens": by_group(supply),
        "validation_tokens": by_group(held_out),
    }
    if config.topic_caps:
        metrics["topics"] = by_group({Part(p.topic, p.group): share for p, share in shares.items() if p.topic})
    return {"metrics": metrics | ({"benchmark_training_documents": stock.barred} if grouping.annealing else {})}
