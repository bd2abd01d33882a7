"""Documents to token shards."""

import shutil
from collections import Counter
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Tokenizer

from ...core.artifacts import Draft, Outcome, Source, Step, ensure, file_digest, read_json
from ...core.documents import tally
from ...core.storage import copy_file
from ...core.tokens import token_dtype, write_index
from ..jobs import Jobs
from .tokenizer import lots


@lru_cache(1)
def load(source: Source) -> tuple[Tokenizer, list[int], list[int]]:
    """The tokenizer, and the tokens that go before and after a document."""
    tokenizer = Tokenizer.from_file(str(Path(source.path, "tokenizer.json")))
    # A special token's name inside a document is only text.
    tokenizer.encode_special_tokens = True
    settings = read_json(Path(source.path, "tokenizer_config.json"))
    begin, end = settings["bos_token"], settings["eos_token"]
    ids = {token.content: id for id, token in tokenizer.get_added_tokens_decoder().items()}
    return tokenizer, [] if begin in (None, end) else [ids[begin]], [ids[end]]


def encode_file(source: Source, documents: Path, draft: Draft) -> Outcome:
    tokenizer, before, after = load(source)
    dtype, lengths, file = (
        token_dtype(max(tokenizer.get_vocab_size(), after[0] + 1)),
        list[int](),
        pq.ParquetFile(documents),
    )
    with (draft.path / "shard.bin").open("wb") as out:
        for batch in file.iter_batches(64, columns=["text"], use_threads=False):
            encodings = tokenizer.encode_batch_fast(batch["text"].to_pylist(), add_special_tokens=False)
            rows = [before + encoding.ids + after for encoding in encodings]
            lengths += map(len, rows)
            out.write(np.fromiter(chain.from_iterable(rows), dtype).tobytes())
    write_index(draft.path / "shard.idx", np.array(lengths), dtype)
    table = file.read(["id", "url", "domain"])
    domains = table["domain"].to_pylist() if "domain" in table.column_names else ["general"] * len(table)
    # By URL, so that a newer capture of a held-out page is held out too.
    names = [url or id for id, url in zip(table["id"].to_pylist(), table["url"].to_pylist(), strict=True)]
    pq.write_table(pa.table({"id": table["id"], "domain": domains, "lot": lots(names)}), draft.path / "shard.parquet")
    tokens = Counter[str]()
    for domain, length in zip(domains, lengths, strict=True):
        tokens[domain] += length
    return {"metrics": {"documents": len(lengths), "tokens": tokens}}


def encode_shard(source: Source, artifacts: Path, folder: Path, documents: Path) -> tuple[int, dict[str, int]]:
    step = Step("token-shard", 1, inputs={"documents": file_digest(documents), "tokenizer": source.key})
    shard = ensure(artifacts, step, partial(encode_file, source, documents))
    for name in shard.manifest["files"]:
        copy_file(shard.path / name, folder / Path(name).with_stem(documents.stem))
    return shard.metrics["documents"], shard.metrics["tokens"]


def run(jobs: Jobs, documents: Path, tokenizer: Source) -> Outcome:
    folder = jobs.draft.path / "tokens"
    shutil.copytree(tokenizer.path, folder / "tokenizer", dirs_exist_ok=True)
    work = partial(encode_shard, tokenizer, jobs.workspace.artifacts, folder)
    counts, found = zip(*jobs.run("shards", work, sorted(documents.glob("*.parquet"))), strict=True)
    tokens = sum(map(Counter, found), Counter[str]())
    return {
        "counts": tally(sum(counts), {}),
        "metrics": {"tokens": tokens.total(), "domains": dict(tokens.most_common())},
    }
