"""How the time and memory of `herder dedup` grow, on generated documents.

    python benchmarks/scale.py 500000 5000000
    python benchmarks/scale.py 1000000 --copies

A document has about 60 words and a footer that its site shares. One in twenty each is another capture of a URL, a copy,
and a near-copy. With --copies, distinct pages are compared with as many copies of one.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from commands import HERDER, measured

FILE_ROWS, WORDS, SITES = 100_000, 60, 20_000
VOCABULARY = pa.array(re.findall(r"\b[a-z]{2,}\b", " ".join(topics.values())))


def words_of(seeds: np.ndarray) -> np.ndarray:
    """The same seed gives the same words, in whichever file."""
    mixed = (seeds[:, None] * WORDS + np.arange(WORDS)).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    return (mixed >> np.uint64(32)).astype(np.int64) % len(VOCABULARY)


def write_documents(folder: Path, count: int, kind: str) -> None:
    folder.mkdir()
    for start in range(0, count, FILE_ROWS):
        numbers, chance = np.arange(start, min(count, start + FILE_ROWS)), np.random.default_rng(start)
        twins, fate = (
            chance.integers(0, count, len(numbers)),
            chance.integers(0, 20, len(numbers)) + 3 * (kind != "mixed"),
        )
        seeds = np.where((fate == 1) | (fate == 2), twins, numbers) * (kind != "copies")
        words = words_of(seeds)
        words[fate == 2, -1] = 0
        rows = pa.FixedSizeListArray.from_arrays(VOCABULARY.take(words.ravel()), WORDS).cast(pa.list_(pa.string()))
        ids, pages, sites = (
            pa.array(own).cast("string") for own in (numbers, np.where(fate, numbers, twins), seeds % SITES)
        )
        parts = ['{"id": "', ids, '", "url": "https://example.org/', pages, '", "text": "', pc.binary_join(rows, " ")]
        lines = pc.binary_join_element_wise(*parts, ".\\nAll rights are reserved by site ", sites, '"}\n', "")
        (folder / f"{start:09}.jsonl").write_text("".join(lines.to_pylist()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("counts", type=int, nargs="+")
    parser.add_argument("--copies", action="store_true")
    parser.add_argument("--workers", type=int, default=2)
    args, first = parser.parse_args(), None
    runs = [(count, kind) for count in args.counts for kind in (["distinct", "copies"] if args.copies else ["mixed"])]
    # The small run fills Numba's cache.
    for number, (count, kind) in enumerate([(2000, "mixed"), *runs]):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_documents(folder / "in", count, kind)
            size = sum(path.stat().st_size for path in folder.glob("in/*")) / 1e6
            run = measured(
                HERDER, "dedup", folder / "in", "--out", folder / "out", "--workers", args.workers, memory=True
            )
            counts = json.loads((folder / "out/manifest.json").read_text())["counts"]
        if number:
            first = first or run
            time = f"{run.seconds:.1f} s ({run.seconds / first.seconds:.2f}×)"
            memory = f"{run.resident_megabytes:,.0f} MB ({run.resident_megabytes / first.resident_megabytes:.2f}×)"
            print(f"{count:,} {kind} ({size:,.0f} MB): {time}, {memory}. Dropped: {counts['dropped']}", flush=True)


if __name__ == "__main__":
    main()
