"""Plant every GSM8K and HumanEval item in web text, with its case and spacing changed, and count what is found.

    python benchmarks/decontamination.py DATA

DATA has `benchmarks/` and `text/`. The clean documents are its web text and books, and Python's own library, cut into
pages. They are searched for every benchmark there.
"""

import argparse
import gzip
import random
import re
import sysconfig
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from herder.core.inputs import find_file
from herder.core.jsonl import write_jsonl
from herder.core.recipe.load import load_recipe
from herder.core.records import read_records
from herder.core.workspace import Workspace
from herder.pipelines.stages import curate

PLANTS = {"gsm8k-test.jsonl.gz": ("question", "answer"), "humaneval.jsonl.gz": ("prompt", "canonical_solution")}
PAGE = 6000


def rows_of(path: Path) -> list[dict]:
    return [row for _, row in read_records(find_file(str(path)))]


def disguise(text: str, chance: random.Random) -> str:
    text = chance.choice([str.upper, str.lower, str.swapcase, str.title])(text)
    text = re.sub(r"[^\w\s]", r" \g<0> ", text) if chance.random() < 0.5 else re.sub(r" *([^\w\s]) *", r"\1", text)
    return re.sub(r"\s+", lambda _: chance.choice([" ", "  ", "\n", "\t", "\u00a0"]), text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data, chance = parser.parse_args().data, random.Random(0)
    web = [row["text"] for path in sorted((data / "text").glob("*.gz")) for row in rows_of(path)]
    books = [gzip.decompress(path.read_bytes()) for path in sorted((data / "text" / "books").glob("*.gz"))]
    code = [path.read_bytes() for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))]
    long = [whole.decode(errors="replace") for whole in books + code]
    clean = web + [text[start : start + PAGE] for text in long for start in range(0, len(text), PAGE)]
    rows = [{"id": f"clean {number}", "text": text} for number, text in enumerate(clean)]
    for name, (question, answer) in PLANTS.items():
        for number, item in enumerate(rows_of(data / "benchmarks" / name)):
            for kind, text in (("question", item[question]), ("whole", f"{item[question]}\n{item[answer]}")):
                page = f"{chance.choice(web)[:1000]} {disguise(text, chance)} {chance.choice(web)[:1000]}"
                rows.append({"id": f"{name} {kind} {number}", "text": page})
    with tempfile.TemporaryDirectory() as folder:
        write_jsonl(Path(folder, "pages.jsonl"), rows)
        settings = {"inputs": f"{folder}/pages.jsonl", "dedup": None, "heuristics": None, "quality": None}
        settings["decontamination"] = {"benchmarks": str(data / "benchmarks")}
        recipe = load_recipe(None, [{"corpus": settings}, "engine.runner=FnApiRunner"])
        with Workspace(Path(folder, "workspace"), recipe.engine) as workspace:
            corpus = curate(workspace, recipe.corpus)
        dropped = pq.read_table(corpus.path / "dropped").to_pylist()
    hit = {row["id"] for row in dropped if row["reason"] == "contaminated"}
    for kind in dict.fromkeys(row["id"].rpartition(" ")[0] for row in rows):
        own = [row["id"] in hit for row in rows if row["id"].startswith(kind)]
        print(f"{kind:32} {sum(own):6,} of {len(own):6,} dropped ({sum(own) / len(own):.2%})")


if __name__ == "__main__":
    main()
