"""herder against lm-evaluation-harness on the same files: each example's log-likelihoods, the accuracy, and the time.

    python benchmarks/evaluation.py BENCHMARKS --peer VENV/bin/python [--examples 250] [--batch-sizes 8 16 32]

Without --examples it takes whole files. Each time covers loading the model and scoring one task, but not imports.
"""

import argparse
import gzip
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import herder.models.evaluate.reading  # noqa: F401  Its imports are not timed.
from herder.core.inputs import find_model
from herder.core.jsonl import read_jsonl
from herder.core.recipe.evaluation import Eval
from herder.core.workspace import Workspace
from herder.models.evaluate.stages import ANSWERS, evaluate_task
from herder.models.evaluate.tasks import find_tasks


def subset(source: Path, count: int | None, folder: Path) -> Path:
    lines = gzip.decompress(source.read_bytes()).splitlines(keepends=True)
    (path := folder / source.stem).write_bytes(b"".join(random.Random(0).sample(lines, count) if count else lines))
    return path


def ours(model: str, file: Path, folder: Path) -> dict:
    from transformers import LlamaForCausalLM  # noqa: F401

    workspace, source, started = Workspace(folder / "workspace"), find_model(model), time.perf_counter()
    [task] = find_tasks(workspace, Eval(), [str(file)])
    scored = evaluate_task(workspace, Eval(), source, task)
    seconds, rows = time.perf_counter() - started, read_jsonl(scored.path / ANSWERS)
    return {
        "seconds": seconds,
        "right": [row["scores"]["accuracy"] for row in rows],
        "log_likelihoods": [own for row in rows for own in row.get("log_likelihoods") or [-row["scores"]["nll"]]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", required=True, help="the Python of an environment that has lm-eval[hf]")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--tasks", nargs="+", default=["arc-easy", "piqa", "lambada"])
    parser.add_argument("--examples", type=int)
    parser.add_argument("--batch-sizes", nargs="+", default=["8", "16", "32"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = [subset(options.folder / f"{task}.jsonl.gz", options.examples, folder) for task in options.tasks]
        job = {"model": options.model, "files": list(map(str, files)), "sizes": options.batch_sizes}
        script, results = Path(__file__).with_name("evaluation_peer.py"), folder / "peer.json"
        subprocess.run([options.peer, script, json.dumps(job), results], check=True)
        for file, runs in zip(files, json.loads(results.read_text()), strict=True):
            own, peer = ours(options.model, file, folder), min(runs.values(), key=lambda run: run["seconds"])
            gap = np.abs(np.subtract(own["log_likelihoods"], peer["log_likelihoods"])).max()
            differing = np.not_equal(own["right"], peer["right"]).sum()
            times = ", ".join(f"{run['seconds']:.1f} s at {size}" for size, run in runs.items())
            print(f"{file.stem}, {len(own['right']):,} examples")
            print(f"  accuracy {np.mean(own['right']):.2%}, the peer's {np.mean(peer['right']):.2%}")
            print(f"  {differing} examples differ; log-likelihoods are within {gap:.1e}")
            print(f"  {own['seconds']:.1f} s, the peer {times}: {peer['seconds'] / own['seconds']:.2f}×", flush=True)


if __name__ == "__main__":
    main()
