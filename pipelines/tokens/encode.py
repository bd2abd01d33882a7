"""Documents to token shards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step, digest, ensure, file_digest
from ...core.documents import add_up, tally
from ...core.parquet import open_table, read_table, write_table
from ...core.storage import copy_file, copy_tree, local_copy, read_json, write_json
from ...core.tokens import read_index, write_index
from ..arrays import bounds_of, pieces_of
from ..engine.worker import loading
from ..in_process import unpacked_bytes
from ..jobs import Jobs
from .encoder import Encoder
from .facets import describe

STAGE, VERSION = "token-shard", 2
BATCH_BYTES, BATCH_ROWS = 2_000_000, 1024


@lru_cache(1)
@loading()
def load(source: Source) -> Encoder:
    return Encoder(local_copy(source.path))


@dataclass
class Earlier:
    """The tokens that an earlier build made of the same input split, of which most documents are unchanged."""

    rows: dict[int, int]
    bounds: np.ndarray
    data: bytes

    @classmethod
    def read(cls, shard: Artifact | None) -> "Earlier":
        if not (shard and shard.done):
            return cls({}, np.zeros(1), b"")
        lengths, dtype = read_index(shard.path / "shard.idx")
        hashes = read_table(shard.path / "shard.parquet", "hash")["hash"].to_pylist()
        rows = {value: row for row, value in enumerate(hashes)}
        return cls(rows, bounds_of(lengths) * dtype.itemsize, (shard.path / "shard.bin").read_bytes())

    def tokens(self, text_hash: int) -> bytes | None:
        return None if (row := self.rows.get(text_hash)) is None else self.data[self.bounds[row] : self.bounds[row + 1]]


def text_batches(file: pq.ParquetFile) -> Iterator[pa.Array]:
    for batch in file.iter_batches(BATCH_ROWS, columns=["text"], use_threads=False):
        for piece in pieces_of(pc.binary_length(batch["text"]).to_numpy(), BATCH_BYTES):
            yield batch["text"][piece]


def encode_documents(encoder: Encoder, texts: pa.Array, hashes: list[int], earlier: Earlier) -> list[bytes]:
    found = list(map(earlier.tokens, hashes))
    if new := [row for row, tokens in enumerate(found) if tokens is None]:
        tokens, lengths = encoder.encode(texts.take(new))
        before, after = (np.array(ids, encoder.dtype).tobytes() for ids in (encoder.before, encoder.after))
        for row, own in zip(new, np.split(tokens, np.cumsum(lengths)[:-1]), strict=True):
            found[row] = before + own.tobytes() + after
    return found  # type: ignore[return-value]


def totals(names: pa.Array | pa.ChunkedArray, amounts: np.ndarray) -> dict[str, int]:
    table = pa.table({"name": names, "amount": amounts})
    sums = table.group_by("name", use_threads=False).aggregate([("amount", "sum")])
    return {row["name"] or "unknown": row["amount_sum"] for row in sums.to_pylist()}


def encode_file(source: Source, file: pq.ParquetFile, latest: Artifact | None, draft: Draft) -> Outcome:
    encoder, earlier, hashes, sizes, characters = load(source), Earlier.read(latest), [], list[int](), []
    with (draft.path / "shard.bin").open("wb") as out:
        for texts in text_batches(file):
            own = [xxhash.xxh3_64_intdigest(text) for text in texts.cast(pa.large_binary()).to_pylist()]
            out.writelines(documents := encode_documents(encoder, texts, own, earlier))
            hashes += own
            sizes += map(len, documents)
            characters += pc.utf8_length(texts).to_pylist()
    lengths, columns = np.array(sizes) // encoder.dtype.itemsize, describe(file)
    write_index(draft.path / "shard.idx", lengths, encoder.dtype)
    write_table(draft.path / "shard.parquet", pa.table(columns | {"hash": np.array(hashes, np.uint64)}))
    languages = columns.get("language", pa.nulls(len(lengths), pa.string()))
    metrics = {
        "documents": len(lengths),
        "tokens": totals(columns["domain"], lengths),
        "characters": totals(languages, np.array(characters)),
        "text_tokens": totals(languages, lengths - len(encoder.before + encoder.after)),
    }
    return {"metrics": metrics}


def encode_shard(source: Source, artifacts: Path, folder: Path, documents: Path) -> dict[str, Any]:
    step = Step(STAGE, VERSION, inputs={"documents": file_digest(documents), "tokenizer": source.key})
    with open_table(documents) as file:
        split = (file.schema_arrow.metadata or {}).get(b"herder.shard", documents.name.encode()).decode()
        pointer = artifacts / STAGE / f"latest-{digest(VERSION, split, source.key)}.json"
        key = read_json(pointer) if pointer.exists() else None
        latest = Artifact(artifacts / STAGE / key, key) if key else None
        shard = ensure(artifacts, step, partial(encode_file, source, file, latest))
    if key != shard.key:
        write_json(pointer, shard.key)
    for name in shard.manifest["files"]:
        copy_file(shard.path / name, folder / f"{documents.stem}{Path(name).suffix}")
    return shard.metrics


def characters_per_token(characters: Counter[str], tokens: Counter[str]) -> dict[str, float]:
    return {language: round(characters[language] / count, 3) for language, count in tokens.most_common() if count}


def run(jobs: Jobs, documents: Sequence[Path], tokenizer: Source) -> Outcome:
    jobs.expect(map(unpacked_bytes, documents))
    folder = jobs.draft.path / "tokens"
    shared = replace(tokenizer, path=jobs.workspace.share(tokenizer.path, tokenizer.key))
    copy_tree(Path(tokenizer.path), folder / "tokenizer")
    parts = jobs.run("shards", partial(encode_shard, shared, jobs.workspace.artifacts, folder), documents)
    tokens, characters, text_tokens = (
        add_up(part[name] for part in parts) for name in ("tokens", "characters", "text_tokens")
    )
    metrics = {
        "tokens": tokens.total(),
        "domains": dict(tokens.most_common()),
        "characters_per_token": characters_per_token(characters, text_tokens),
    }
    return {"counts": tally(sum(part["documents"] for part in parts), {}), "metrics": metrics}
