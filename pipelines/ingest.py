"""The first stage: each input split becomes text, unless an earlier build has made it, and the text becomes shards."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..core.artifacts import Draft, Outcome, Step, ensure, locate
from ..core.files import File
from ..core.parquet import open_table
from ..core.recipe.corpus import Corpus
from ..core.storage import make_folder, remove_folder
from .jobs import Jobs
from .read import Split, extract_split, plan_splits, share_read
from .shards import Shard, conclude

SHARD_ROWS, SHARD_BYTES = 60_000, 200_000_000
# For a guess at the work: a compressed page's usual size, and how much slower another extractor may be.
PAGE_BYTES, SLOWER = 30_000, 8


def text_step(method: Step, split: Split) -> Step:
    return Step("text", method.version, method.config, method.inputs | {"split": split.key})


def bytes_to_read(config: Corpus, method: Step, artifacts: Path, split: Split) -> float:
    if locate(artifacts, text_step(method, split)).path.exists():
        return 0
    size = sum(math.inf if file.size is None else file.size for file in split.files)
    size = split.part.end - split.part.start if split.part else size
    size = min(size, split.limit * PAGE_BYTES) if split.limit else size
    return size if config.extraction.extractor == "herder" else size * SLOWER


def ingest_split(config: Corpus, method: Step, artifacts: Path, split: Split) -> dict[str, Any]:
    def work(draft: Draft) -> Outcome:
        remove_folder(draft.path)
        make_folder(draft.path)
        report = extract_split(split, config.reading, config.extraction, draft.path)
        return {"counts": report["counts"], "notices": report["damage"]}

    text = ensure(artifacts, text_step(method, split), work)
    runs = list(runs_of(text.path / "text.parquet"))
    return {"key": text.key, "counts": text.counts, "notices": text.manifest["notices"], "runs": runs}


def runs_of(text: Path) -> Iterator[tuple[int, list[int]]]:
    """The rows and the row groups of each shard. A file that could not be split still gives shards of a usual size."""
    with open_table(text) as file:
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    rows, size, run = 0, 0, list[int]()
    for number, group in enumerate(groups):
        if run and (rows + group.num_rows > SHARD_ROWS or size + group.total_byte_size > SHARD_BYTES):
            yield rows, run
            rows, size, run = 0, 0, []
        rows, size, run = rows + group.num_rows, size + group.total_byte_size, [*run, number]
    yield rows, run


def run(jobs: Jobs, files: list[File], config: Corpus, method: Step, examples: list[File]) -> Outcome:
    """`examples` are those of the files that lie in this machine's workspace."""
    files = [jobs.share(file) if file in examples else file for file in files]
    splits, artifacts = plan_splits(files, config.reading, config.limit, config.by_input), jobs.workspace.artifacts
    jobs.expect(bytes_to_read(config, method, artifacts, split) for split in splits)
    # Each text is its own record of being done, and one may have been lost since an earlier attempt.
    remove_folder(jobs.draft.scratch)
    texts = jobs.run("splits", partial(ingest_split, config, method, artifacts), splits)
    shards: list[Shard] = []
    for split, text in zip(splits, texts, strict=True):
        first = Shard(0, 0, text["key"], [], split.title, split.files[0].origin, artifacts, jobs.draft.path)
        shards += [replace(first, number=n, rows=r, groups=g) for n, (r, g) in enumerate(text["runs"], len(shards))]
    notices = list(dict.fromkeys(notice for text in texts for notice in text["notices"]))
    return {
        "counts": conclude(jobs.draft, "extraction", shards, [text["counts"] for text in texts], notices),
        "notices": notices,
        "metrics": {"share_read": share_read(files, splits)} if config.limit else {},
    }
