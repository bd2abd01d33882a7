"""A corpus's token shards as short runs need them. The tokens themselves are linked, and never copied."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ...core.mix.grouping import describe
from ...core.mix.index import shards_in
from ...core.parquet import read_table, write_table
from ...core.storage import copy_tree
from ...core.tokens import read_index, write_index

PIECE = 1024
CANDIDATE = "herder-candidate"
"""The `source` of a candidate's documents."""


def count_vocabulary(tokens: Path) -> int:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(tokens / "tokenizer" / "tokenizer.json")).get_vocab_size()


def write_pieces(shard: Path, described: pa.Table, longest: int, target: Path) -> None:
    """A run of a million tokens would otherwise read three books, and its loss would depend on which."""
    lengths, dtype = read_index(shard)
    counts = np.maximum(1, -(-lengths // longest))
    rows = np.repeat(np.arange(len(lengths)), counts)
    numbers = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    write_index(target, np.minimum(longest, lengths[rows] - numbers * longest), dtype)
    write_table(target.with_suffix(".parquet"), described.take(rows))
    target.with_suffix(".bin").symlink_to(shard.with_suffix(".bin").resolve())


def cut_corpus(tokens: Path, longest: int, folder: Path) -> None:
    """The pieces of a document share its lot, so they are held out together."""
    copy_tree(tokens / "tokenizer", folder / "tokenizer")
    for shard in shards_in(tokens):
        write_pieces(shard, read_table(shard.with_suffix(".parquet")), longest, folder / shard.name)


def add_candidate(tokens: Path, candidate: Path, folder: Path, validation: float, longest: int) -> dict[str, int]:
    """A candidate's document is held out only if the corpus holds it out, by its text or by its URL or id."""
    copy_tree(tokens / "tokenizer", folder / "tokenizer")
    held_out: dict[str, set[object]] = {"lot": set(), "hash": set()}
    for shard in shards_in(tokens):
        for path in map(shard.with_suffix, (".idx", ".bin", ".parquet")):
            (folder / path.name).symlink_to(path.resolve())
        table = describe(shard, "hash")
        table = table.filter(table["lot"].to_numpy() < validation)
        for name, values in held_out.items():
            values.update(table[name].drop_null().to_pylist())
    counts = {"documents": 0, "tokens": 0, "held_out_documents": 0}
    for shard in shards_in(candidate):
        table = describe(shard, "hash", "benchmark_training")
        known = np.any([[value in own for value in table[name].to_pylist()] for name, own in held_out.items()], 0)
        columns = {"source": pa.repeat(CANDIDATE, len(table)), "benchmark_training": table["benchmark_training"]}
        # The name sorts after the corpus's shards, whose documents so keep their order.
        write_pieces(shard, pa.table(columns | {"lot": 1.0 - known}), longest, folder / f"~{shard.name}")
        counts["documents"] += len(table)
        counts["held_out_documents"] += int(known.sum())
        counts["tokens"] += int(read_index(shard)[0].sum(where=known == 0, dtype=np.int64))
    return counts
