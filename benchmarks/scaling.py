"""Run real sweeps, probes and a mix search on the CPU, and report how well they do.

python benchmarks/scaling.py sweep|probe|mix [--seeds 0 1 2] [--data ../shared/data] [--folder DIR] [--set KEY=VALUE]
"""

import argparse
import csv
import gzip
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from commands import HERDER

PASSAGE_WORDS = 400
# The documents stay as they are, so that the figures do not move with the filters.
PLAIN = ["corpus={dedup: null, heuristics: null, quality: null, language: null, redaction: null}"]
TOKENIZER = "tokenizer={vocabulary: 496, special_tokens: 16}"


def herder(*words, settings=()) -> dict:
    command = [HERDER, *words, "--json", *(f"--set={setting}" for setting in settings)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def web_pages(data: Path) -> list[str]:
    with gzip.open(data / "text/c4.json.gz", "rt", encoding="utf-8") as file:
        pages = [json.loads(line)["text"] for line in file]
    csv.field_size_limit(1 << 30)
    with gzip.open(data / "text/fineweb-edu-scored.csv.gz", "rt", encoding="utf-8", newline="") as file:
        return pages + [row["text"] for row in csv.DictReader(file)]


def book_passages(data: Path) -> list[str]:
    books = (gzip.decompress(path.read_bytes()) for path in sorted(data.glob("text/books/*-*.txt.gz")))
    return [
        " ".join(words[start : start + PASSAGE_WORDS])
        for words in (book.decode(errors="replace").split() for book in books)
        for start in range(0, len(words), PASSAGE_WORDS)
    ]


def write(folder: Path, name: str, texts: list[str]) -> Path:
    rows = (json.dumps({"id": f"{name} {number}", "text": text, "source": name}) for number, text in enumerate(texts))
    (path := folder / f"{name}.jsonl").write_text("\n".join(rows) + "\n")
    return path


def halves(texts: list[str]) -> tuple[list[str], list[str]]:
    texts = random.Random(0).sample(texts, len(texts))
    return texts[::2], texts[1::2]


def make_corpus(folder: Path, name: str, **sources: list[str]) -> Path:
    files = [write(folder, source, texts) for source, texts in sources.items()]
    herder("corpus", *files, "--tokenizer", "train", "--out", folder / name, settings=[*PLAIN, TOKENIZER])
    return folder / name


def sweep(folder: Path, data: Path, settings: list[str]) -> None:
    corpus = make_corpus(folder, "corpus", web=web_pages(data), books=book_passages(data))
    found = herder("scaling", "sweep", corpus, "--out", folder / "sweep", settings=settings)
    check, budgets = found["check"], ", ".join(f"{own['flops']:.2g}" for own in found["budgets"])
    print(f"{len(found['runs'])} runs. Minima at {budgets} FLOPs, and {len(found['left_out'])} budgets left out.")
    print(f"α = {found['alpha']:.3f}, and its interval {found['intervals']['alpha']}")
    print("At {flops:.2g}: predicted {predicted_loss:.4f}, found {loss:.4f}, {error:+.2%}".format(**check))


def probe(folder: Path, data: Path, settings: list[str]) -> None:
    (pages, other_pages), books, chance = halves(web_pages(data)), book_passages(data), random.Random(0)
    corpus = make_corpus(folder, "half-corpus", pages=pages)
    shuffled = [" ".join(chance.sample(words, len(words))) for words in map(str.split, books)]
    trials = [
        {"books": books, "shuffled": shuffled},
        dict(zip(("one-half-of-the-books", "the-other-half"), halves(books), strict=True)),
        {"the-other-half-of-the-pages": other_pages},
    ]
    for trial in trials:
        candidates = [word for name, texts in trial.items() for word in ("--candidate", write(folder, name, texts))]
        found = herder("scaling", "probe", corpus, *candidates, "--out", folder / "probe", settings=settings)
        print(f"The control: {found['control']['score']:.4f}, with a deviation of {found['control']['noise']:.4f}")
        for own in [*found["candidates"], *found["pairs"]]:
            names = " against ".join(Path(name).stem for name in (own["name"], own.get("against", "control")))
            print(
                f"  {names}: {own['difference']:+.4f} ± {own['interval'][1] - own['difference']:.4f}, {own['verdict']}"
            )


def mix(folder: Path, data: Path, settings: list[str]) -> None:
    """From a mix that starves one of its two sources."""
    corpus = make_corpus(folder, "corpus", web=web_pages(data), books=book_passages(data))
    present = "mix.weights={source=web: 9, source=books: 1}"
    found = herder(
        "scaling", "mix", corpus, "--out", folder / "mix", settings=[present, "scaling.mix.tokens=160K", *settings]
    )
    for own in found["ranking"]:
        print(f"{own['name']}: {own['loss']:.4f}")
    print({name: found["check"][name] for name in ("candidate", "difference", "interval", "verdict")})


def main() -> None:
    experiments = {"sweep": sweep, "probe": probe, "mix": mix}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    parser.add_argument("--folder", type=Path, help="keep the runs here")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := options.folder or Path(temporary)).mkdir(parents=True, exist_ok=True)
        for seed in options.seeds:
            started = time.perf_counter()
            experiments[options.experiment](folder, options.data, [f"seed={seed}", "engine.device=cpu", *options.set])
            print(f"Seed {seed} took {time.perf_counter() - started:.0f} s.", flush=True)


if __name__ == "__main__":
    main()
