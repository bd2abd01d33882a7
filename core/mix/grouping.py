"""Which part of a mix each document of a token shard belongs to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..lots import cutoff, drawn, rank_keys
from ..parquet import read_table
from ..recipe.mix import ALL, FACETS, UNSCORED, conditions

UNKNOWN = "unknown"


class Part(NamedTuple):
    """A group is cut into a part for each capped topic, one for the rest, and one that is held out."""

    group: str
    topic: str = ""
    held_out: bool = False


def describe(shard: Path, *columns: str) -> pa.Table:
    """What is known of each document. Older shards, and corpora that skipped a step, lack some columns."""
    table = read_table(shard.with_suffix(".parquet"), "lot", *columns)
    for name in set(columns) - set(table.column_names):
        table = table.append_column(name, pa.nulls(len(table), pa.float32() if name == "quality" else pa.string()))
    return table


def coded(column: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    encoded = column.combine_chunks().fill_null(UNKNOWN).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def scores_by_language(table: pa.Table) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The rows that have a quality score, and their rank keys."""
    (names, codes), scores = coded(table["language"]), table["quality"].to_numpy()
    keys, rows = rank_keys(scores, table["lot"].to_numpy()), ~np.isnan(scores)
    return {name: (own := np.flatnonzero(rows & (codes == code)), keys[own]) for code, name in enumerate(names)}


def band_cutoffs(shards: Sequence[Path], bands: dict[str, float]) -> dict[str, list[int]]:
    """For each language, the lowest rank key of each band."""
    sizes, samples = Counter[str](), defaultdict[str, list[int]](list)
    for shard in shards:
        found = scores_by_language(describe(shard, "language", "quality"))
        sizes.update({language: len(rows) for language, (rows, _) in found.items()})
    for shard in shards:
        table = describe(shard, "language", "quality")
        for language, (rows, keys) in scores_by_language(table).items():
            samples[language] += keys[drawn(table["lot"].to_numpy()[rows], sizes[language])].tolist()
    starts = sorted(bands.values())
    return {name: [cutoff(np.array(keys, np.uint64), 1 - start) for start in starts] for name, keys in samples.items()}


def matches(value: str, patterns: Sequence[str]) -> bool:
    return any(value == pattern or fnmatchcase(value, pattern) for pattern in patterns)


@dataclass
class Grouping:
    groups: list[str]
    by: list[str]
    capped: list[str]
    bands: list[str]
    validation: float
    annealing: bool
    cutoffs: dict[str, list[int]] = field(default_factory=dict)

    @cached_property
    def rules(self) -> dict[str, dict[str, list[str]]]:
        return {group: conditions(group) for group in self.groups}

    @cached_property
    def facets(self) -> list[str]:
        used = {*self.by, *["topic"] * bool(self.capped), *(facet for rule in self.rules.values() for facet in rule)}
        return [facet for facet in FACETS if facet in used]

    def part(self, values: dict[str, str], held_out: bool) -> Part:
        met = (name for name, rule in self.rules.items() if all(matches(values[f], own) for f, own in rule.items()))
        domain = [values["domain"]] if "domain" in self.by else []
        group = next(met, " ".join(domain + [f"{facet}={values[facet]}" for facet in self.by if facet != "domain"]))
        topic = values.get("topic", UNKNOWN)
        capped = not held_out and (topic in self.capped or (ALL in self.capped and topic != UNKNOWN))
        return Part(group, topic * capped, held_out)

    def bands_of(self, table: pa.Table) -> tuple[list[str], np.ndarray]:
        codes = np.zeros(len(table), np.int64)
        for language, (rows, keys) in scores_by_language(table).items():
            codes[rows] = np.searchsorted(np.array(self.cutoffs[language], np.uint64), keys, "right")
        return [UNSCORED, *self.bands], codes

    def split(self, shard: Path, seen: dict[str, set[str]] | None = None) -> tuple[list[Part | None], np.ndarray]:
        """Some parts, and each document's place in that list. None is for what annealing may not train on."""
        table = describe(shard, "benchmark_training", *{*self.facets, *["language"] * ("quality" in self.facets)})
        columns = {facet: self.bands_of(table) if facet == "quality" else coded(table[facet]) for facet in self.facets}
        held_out = table["lot"].to_numpy() < self.validation
        barred = pc.is_valid(table["benchmark_training"]).to_numpy() & ~held_out & self.annealing
        cells = held_out + 2 * barred.astype(np.int64)
        for names, codes in columns.values():
            cells = cells * len(names) + codes
        _, rows, places = np.unique(cells, return_index=True, return_inverse=True)
        parts: list[Part | None] = []
        for row in rows.tolist():
            values = {facet: names[codes[row]] for facet, (names, codes) in columns.items()}
            if seen is not None:
                for facet, value in values.items():
                    seen[facet].add(value)
            parts.append(None if barred[row] else self.part(values, bool(held_out[row])))
        return parts, places
