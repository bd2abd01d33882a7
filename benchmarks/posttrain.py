"""Time a post-training stage against stock TRL and transformers, on the same rows at the same precision.

    python benchmarks/posttrain.py dpo reward score sample sft [--rows 32] [--batches 1 2 4] [--long-prompts]

Each side's time runs from rows and a loaded model to the result, and so includes tokenising and DPO's reference. The
peer runs once for each of `--batches`, and its best time counts.
"""

import argparse
import gc
import random
import tempfile
import time
from pathlib import Path

import herder.models  # noqa: F401  It turns telemetry off, before the libraries are imported.

# isort: split
import posttrain_peers as peers
import torch

from herder.core.artifacts import Draft
from herder.core.dialogs import read_preference
from herder.core.files import find_files
from herder.core.inputs import find_model
from herder.core.recipe import posttrain as settings
from herder.core.recipe.schema import Engine
from herder.core.records import read_records
from herder.models.folders import load_format, load_policy, load_reward_model
from herder.models.hardware import choose_hardware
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
    stops = options.stops or loaded.stops
    request = Request([loaded.format.prompt(row["prompt"]) for row in rows], K, decoding, stops, [0])
    yield sum(len(ids) + stopped for _, samples in stream(loaded.model, request, hardware) for ids, stopped in samples)


OURS = {
    "dpo": lambda *given: train(Dpo, settings.Dpo, *given),
    "reward": lambda *given: train(Reward, settings.Ranking, *given),
    "sft": lambda *given: train(Sft, settings.Training, *given),
    "score": score,
    "sample": sample,
}
UNITS = {"dpo": "pairs", "reward": "pairs", "sft": "dialogs", "score": "responses", "sample": "tokens"}


def rate(name, unit, run, source, rows, hardware, options, *more):
    """A run yields once when its model is loaded, and then the amount of work that it has done."""
    with tempfile.TemporaryDirectory() as folder:
        steps = run(source, rows, hardware, Path(folder), options, *more)
        next(steps)
        started = time.perf_counter()
        try:
            amount = next(steps)
            if hardware.device == "cuda":
                torch.cuda.synchronize()
        except torch.OutOfMemoryError:
            amount = 0
        seconds = time.perf_counter() - started
    del steps
    gc.collect()
    torch.cuda.empty_cache()
    if name:
        outcome = f"{amount} {unit} in {seconds:.1f} s, {amount / seconds:.2f}/s" if amount else "out of memory"
        print(f"  {name:<28}{outcome}", flush=True)
    return amount / seconds


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stages", nargs="+", choices=OURS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--data", default=DATA)
    parser.add_argument("--rows", type=int, default=32, help="pairs, dialogs or prompts")
    parser.add_argument("--step", type=int, default=32, help="rows in an optimizer step")
    parser.add_argument("--batches", type=int, nargs="*", default=[1, 2, 4], help="the peer's rows in a forward pass")
    parser.add_argument("--variants", nargs="+", default=["plain"], choices=peers.VARIANTS)
    parser.add_argument("--long-prompts", action="store_true")
    parser.add_argument("--max-new-tokens", type=int, default=256)
    parser.add_argument("--top-p", type=float, default=1.0)
    parser.add_argument(
        "--stops", type=lambda count: list(range(int(count))), help="stop at the first N token ids, for random weights"
    )
    parser.add_argument("--warm-up", type=int, default=0, metavar="ROWS", help="first run both sides untimed")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args(arguments)
    source, hardware = find_model(options.model), choose_hardware(Engine(precision=options.precision))
    pool = choose_rows(options, source)
    rows = pool[: options.rows]
    prompt, *sides = (sum(sizes) / len(rows) for sizes in zip(*(row["sizes"] for row in rows), strict=True))
    for stage in options.stages:
        print(f"{stage}, {hardware.precision}: prompts of {prompt:.0f} tokens, answers of {sum(sides) / 2:.0f}")
        work, unit, peer = with_k_answers(rows, pool) if stage == "score" else rows, UNITS[stage], getattr(peers, stage)
        if options.warm_up:
            rate("", unit, OURS[stage], source, work[: options.warm_up], hardware, options)
            rate(
                "",
                unit,
                peer,
                source,
                work[: options.warm_up],
                hardware,
                options,
                options.batches[0],
                options.variants[0],
            )
        ours = rate("herder", unit, OURS[stage], source, work, hardware, options)
        theirs = [
            rate(f"peer, {variant}, batch {batch}", unit, peer, source, work, hardware, options, batch, variant)
            for variant in options.variants
            for batch in options.batches
        ]
        if any(theirs):
            print(f"  {ours / max(theirs):.2f} times the peer's best", flush=True)


if __name__ == "__main__":
    main()
