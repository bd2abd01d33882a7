"""The chain from a chat model's labels to a filtered corpus, measured against reference scores at each link.

    python benchmarks/labelling.py fineweb-edu-scored.csv.gz --out DIR [--server 'COMMAND {model} {host} {port}']

The file needs the columns `id`, `text` and `score`. A run that was stopped goes on from its stored answers.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy.stats import spearmanr

from herder.cli.main import main as herder
from herder.core.jsonl import read_jsonl


def run(*arguments: object) -> None:
    if status := herder(["classifier", *map(str, arguments), "--set=engine.runner=FnApiRunner"]):
        raise SystemExit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scored")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--server", help="the command that serves the model (default: run it in this process)")
    parser.add_argument("--documents", type=int, default=120)
    options = parser.parse_args()
    labels, model, scored, best = (options.out / name for name in ("labels", "model", "scored", "best"))
    settings = {"characters": 1000, "max_new_tokens": 6, "server": {"command": options.server or [], "concurrency": 2}}
    sample = ["--documents", options.documents, "--set", f"classifier.label={json.dumps(settings)}"]
    run("label", options.scored, "--model", options.model, *sample, "--out", labels)
    run("train", "--data", labels, "--out", model)
    run("score", options.scored, "--model", model, "--out", scored)
    run("score", options.scored, "--model", model, "--top", 0.25, "--out", best)
    everything, kept = (pq.read_table(folder / "documents").to_pylist() for folder in (scored, best))
    truth, rows = {row["id"]: float(row["score"]) for row in everything}, read_jsonl(labels / "labels.jsonl")
    pairs = {
        f"The {len(rows)} labels": [(row["score"], truth[row["id"]]) for row in rows],
        "fastText trained on them": [(row["quality"], truth[row["id"]]) for row in everything],
    }
    for name, own in pairs.items():
        found = spearmanr(own)
        print(f"{name}: Spearman {found.statistic:.2f} with the reference (p = {found.pvalue:.2g})")
    means = [np.mean([truth[row["id"]] for row in own]) for own in (everything, kept)]
    print(f"Mean reference score: {means[0]:.2f} of all, and {means[1]:.2f} of the {len(kept)} kept")


if __name__ == "__main__":
    main()
