"""Time a post-training stage against stock TRL and transformers, on the same rows at the same precision.

    python benchmarks/posttrain.py dpo reward score sample sft [--rows 32] [--batches 1 2 4] [--long-prompts]

Each side's time runs from rows and a loaded model to the result, and so includes tokenising and DPO's reference. The
peer runs once for each of `--batches`, and its best time counts.
"""

import argparse
import gc
import multiprocessing
import os
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import herder.models  # noqa: F401  It turns telemetry off, before the libraries are imported.

# isort: split
import posttrain_peers as peers
import torch

from herder.core.artifacts import Draft
from herder.core.dialogs import read_preference
from herder.core.files import find_files
from herder.core.inputs import find_model
from herder.core.recipe import training as settings
from herder.core.recipe.schema import Engine
from herder.core.records import read_records
from herder.models.folders import load_format, load_policy, load_reward_model
from herder.models.hardware import choose_hardware
from herder.models.memory import keeping_freed_memory
from herder.models.posttrain.dpo import Dpo
from herder.models.posttrain.reward import Reward
from herder.models.posttrain.scoring import score_with
from herder.models.posttrain.sft import Sft
from herder.models.posttrain.training import Job, prepare_trainer, restore
from herder.models.sampler import stream
from herder.models.sampling.batch import Request

DATA = Path(__file__).resolve().parents[2] / "shared/data/preferences/train.jsonl.gz"
K = 10


def choose_rows(options, source):
    """A random draw of pairs. With `--long-prompts`, of those whose prompt is 2.5 to 3.5 times their mean response."""
    rows = [read_preference(row) for _, row in read_records(*find_files([str(options.data)]))]
    random.Random(0).shuffle(rows)
    format, chosen = load_format(source), []
    for row in rows:
        prompt = len(format.prompt(row["prompt"]))
        sizes = [len(format.whole(row["prompt"] + row[side])) - prompt for side in ("chosen", "rejected")]
        suits = not options.long_prompts or 2.5 <= 2 * prompt / sum(sizes) <= 3.5
        if suits and row["chosen"] != row["rejected"] and prompt + max(sizes) <= 1024:
            chosen.append({key: row[key] for key in ("prompt", "chosen", "rejected")} | {"sizes": [prompt, *sizes]})
        if len(chosen) >= max(options.rows, 100):
            break
    return chosen * -(-options.rows // len(chosen))


def with_k_answers(rows, pool):
    """Each prompt gets the other rows' answers that are nearest in length to its own two."""
    answers = {
        row[side][-1]["content"]: size
        for row in pool
        for side, size in zip(("chosen", "rejected"), row["sizes"][1:], strict=True)
    }
    nearest = (sorted(answers, key=lambda text: abs(2 * answers[text] - sum(row["sizes"][1:])))[:K] for row in rows)
    return [
        (row, [[{"role": "assistant", "content": text}] for text in own])
        for row, own in zip(rows, nearest, strict=True)
    ]


def train(kind, config, source, rows, hardware, folder, options):
    if kind is Sft:
        rows = [{"prompt": row["prompt"], "completion": row["chosen"]} for row in rows]
    job = Job(Draft(folder), source, rows, [], config(batch_size=options.step), 0, folder)
    job.draft.scratch.mkdir()
    learner = restore(kind, job, hardware)
    learner.loaded.model.to(hardware.device)
    yield
    yield prepare_trainer(kind, job, hardware, learner).fit()["counts"]["kept"]


def score(source, work, hardware, folder, options):
    loaded = load_reward_model(source, hardware.device, trained=False, dtype=hardware.dtype)
    yield
    yield sum(map(len, score_with(loaded, work, hardware)))


def sample(source, rows, hardware, folder, options):
    loaded = load_policy(source, hardware.device, hardware.dtype)
    yield
    decoding = settings.Decoding(max_new_tokens=options.max_new_tokens, top_p=options.top_p)
    stops = list(range(options.stops or 0)) or loaded.stops
    request = Request(loaded.format.prompts((row["prompt"], None) for row in rows), K, decoding, stops, [0])
    yield sum(len(ids) + stopped for _, samples in stream(loaded.model, request, hardware) for ids, stopped in samples)


OURS = {
    "dpo": lambda *given: train(Dpo, settings.Dpo, *given),
    "reward": lambda *given: train(Reward, settings.Ranking, *given),
    "sft": lambda *given: train(Sft, settings.Training, *given),
    "score": score,
    "sample": sample,
}
UNITS = {"dpo": "pairs", "reward": "pairs", "sft": "dialogs", "score": "responses", "sample": "tokens"}


def rate(run, source, rows, hardware, options, *more):
    """A run yields once when its model is loaded, and then the amount of work that it has done."""
    with tempfile.TemporaryDirectory() as folder:
        steps = run(source, rows, hardware, Path(folder), options, *more)
        next(steps)
        started = time.perf_counter()
        try:
            amount = next(steps)
        except torch.OutOfMemoryError:
            amount = 0
        seconds = time.perf_counter() - started
    del steps
    gc.collect()
    torch.cuda.empty_cache()
    return amount, seconds


def measure(peer, options, source, rows):
    """One side's best rate at each stage."""
    hardware, best = choose_hardware(Engine(precision=options.precision)), {}
    for stage in options.stages:
        run, work = getattr(peers, stage) if peer else OURS[stage], rows[stage == "score"]
        variants = [variant for variant in options.variants if variant in peers.VARIANTS[stage]] or ["plain"]
        trials = list(product(options.batches, variants)) if peer else [()]
        with nullcontext() if peer else keeping_freed_memory(hardware):
            if options.warm_up:
                rate(run, source, work[: options.warm_up], hardware, options, *trials[0])
            for trial in trials:
                amount, seconds = rate(run, source, work, hardware, options, *trial)
                best[stage] = max(best.get(stage, 0), amount / seconds)
                name = "peer, batch {}, {}".format(*trial) if peer else "herder"
                outcome = f"{amount} {UNITS[stage]} in {seconds:.1f} s, {amount / seconds:.2f}/s"
                print(f"{stage}, {hardware.precision}, {name}: {outcome if amount else 'out of memory'}", flush=True)
    return best


def in_own_process(*arguments):
    """So that neither side has the other's settings for threads and memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stages", nargs="+", choices=OURS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--data", default=DATA)
    parser.add_argument("--rows", type=int, default=32, help="pairs, dialogs or prompts")
    parser.add_argument("--peer-rows", type=int, help="give the peer only the first of them, to save time")
    parser.add_argument("--step", type=int, default=32, help="rows in an optimizer step")
    parser.add_argument("--batches", type=int, nargs="*", default=[1, 2, 4], help="the peer's rows in a forward pass")
    parser.add_argument("--variants", nargs="+", default=["plain"], choices=peers.OPTIONS)
    parser.add_argument("--long-prompts", action="store_true")
    parser.add_argument("--max-new-tokens", type=int, default=256)
    parser.add_argument("--top-p", type=float, default=1.0)
    parser.add_argument("--stops", type=int, help="stop at the first N token ids, for random weights")
    parser.add_argument("--warm-up", type=int, default=0, metavar="ROWS", help="first run both sides untimed")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    source = find_model(options.model)
    pool = choose_rows(options, source)
    rows = pool[: options.rows]
    prompt, *sides = (sum(sizes) / len(rows) for sizes in zip(*(row["sizes"] for row in rows), strict=True))
    print(f"Prompts of {prompt:.0f} tokens and answers of {sum(sides) / 2:.0f}, on average", flush=True)
    work = rows, with_k_answers(rows, pool) if "score" in options.stages else []
    ours = in_own_process(False, options, source, work)
    fewer = [own[: options.peer_rows] for own in work]
    # OpenMP's own default, which herder's passive waiting replaces.
    os.environ["GOMP_SPINCOUNT"] = "300000"
    for stage, theirs in in_own_process(True, options, source, fewer).items() if options.batches else ():
        print(f"{stage}: {ours[stage] / theirs:.2f} times the peer's best")


if __name__ == "__main__":
    main()
