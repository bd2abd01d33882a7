"""How a build differs from the version before it."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...core.lots import hashes
from ...core.parquet import open_table
from ...core.storage import file_names

PARTITION_DOCUMENTS = 50_000_000


def distance(old: Mapping[str, int], new: Mapping[str, int]) -> float:
    """Total variation: the share that would have to move to turn one distribution into the other."""
    before, after = max(1, sum(old.values())), max(1, sum(new.values()))
    return sum(abs(old.get(name, 0) / before - new.get(name, 0) / after) for name in {*old, *new}) / 2


def drift(old: dict[str, Any], new: dict[str, Any]) -> dict[str, float]:
    """Between the summaries of two corpora."""
    fates = [own["counts"]["dropped"] | {"kept": own["counts"]["kept"]} for own in (old, new)]
    shares = {name: distance(old.get(name, {}), new.get(name, {})) for name in ("languages", "domains")}
    return shares | {"fates": distance(*fates)}


def id_hashes(corpus: Path) -> Iterator[np.ndarray]:
    for name in file_names(corpus / "documents"):
        with open_table(corpus / "documents" / name) as file:
            for batch in file.iter_batches(columns=["id"]):
                yield hashes(batch["id"].to_pylist())


def shared_documents(old: Path, new: Path, most: int) -> int:
    """How many ids both corpora have. Memory holds one partition of their hashes."""
    shared, partitions = 0, math.ceil(most / PARTITION_DOCUMENTS)
    for partition in range(partitions):
        (before, repeats_before), (after, repeats_after) = (
            np.unique(
                np.concatenate([own[own % partitions == partition] for own in id_hashes(side)]), return_counts=True
            )
            for side in (old, new)
        )
        _, here, there = np.intersect1d(before, after, assume_unique=True, return_indices=True)
        shared += int(np.minimum(repeats_before[here], repeats_after[there]).sum())
    return shared


def changed_files(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, list[str]]:
    return {
        "added": [name for name in new if name not in old],
        "changed": [name for name in new if old.get(name, new[name]) != new[name]],
        "removed": [name for name in old if name not in new],
    }


def change(old: dict[str, Any], old_folder: Path, new: dict[str, Any], new_folder: Path) -> dict[str, Any]:
    """`old` and `new` are the two versions' manifests, and the folders hold their `documents/`."""
    before, after = (own["corpus"]["counts"]["kept"] for own in (old, new))
    shared = shared_documents(old_folder, new_folder, max(before, after))
    tokens = [own.get("tokens", {}).get("tokens") for own in (old, new)]
    return {
        "since": old["version"]["name"],
        "files": changed_files(old["version"]["inputs"], new["version"]["inputs"]),
        "documents": {"before": before, "after": after, "added": after - shared, "removed": before - shared},
        "tokens": {"before": tokens[0], "after": tokens[1]},
        "same_tokenizer": old["version"]["tokenizer"] == new["version"]["tokenizer"],
        "drift": drift(old["corpus"], new["corpus"]),
    }
