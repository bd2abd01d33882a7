"""Tokens a second in pretraining, against transformers' Trainer with the same model, rows and document mask.

python benchmarks/pretrain.py [CASE...] [--rows 1 2 4] [--compiled 2] [--steps N] [--set engine.precision=bf16]

The case `h100` is Llama 3.2 1B's shape at 8K tokens, with documents of 1K. The others suit a CPU.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    shape: dict
    vocabulary: int
    length: int
    sequences: int
    document: int
    """Tokens in a document. On a CPU it is the mean of an exponential spread, as for web pages."""


def shape(layers: int, width: int, ffn: int, heads: int, kv_heads: int, tied: bool = False) -> dict:
    return {"layers": layers, "width": width, "ffn": ffn, "heads": heads, "kv_heads": kv_heads, "tie_embeddings": tied}


CASES = {
    "1M": Case(shape(2, 128, 384, 4, 2), 4096, 256, 32, 500),
    "7M": Case(shape(4, 256, 768, 8, 2), 8192, 1024, 8, 500),
    "36M": Case(shape(8, 512, 1792, 8, 2), 8192, 1024, 4, 500),
    "h100": Case(shape(16, 2048, 8192, 32, 8, tied=True), 128_256, 8192, 16, 1024),
}
WARM_UP = 1


def write_tokens(case: Case, steps: int, folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from tokenizers import Tokenizer, models

    from herder.core.tokens import token_dtype, write_index
    from herder.pipelines.tokens.tokenizer import save

    save(Tokenizer(models.WordLevel({str(n): n for n in range(case.vocabulary)})), "0", "1", folder / "tokenizer")
    chance, count = np.random.default_rng(0), 2 * steps * case.sequences * case.length // case.document
    lengths = np.full(count, case.document) if case == CASES["h100"] else 1 + chance.geometric(1 / case.document, count)
    write_index(folder / "0.idx", lengths, dtype := token_dtype(case.vocabulary))
    (chance.zipf(1.2, lengths.sum()) % case.vocabulary).astype(dtype).tofile(folder / "0.bin")
    pq.write_table(pa.table({"domain": ["general"] * count, "lot": chance.random(count)}), folder / "0.parquet")


def run_herder(case: Case, steps: int, folder: Path, settings: list[str]) -> tuple[list[float], dict]:
    """Each step's tokens a second, and what the peer needs to do the same work."""
    from herder.core.inputs import find_tokens
    from herder.core.jsonl import read_jsonl
    from herder.core.mix import Mixture
    from herder.core.recipe.load import load_recipe
    from herder.core.workspace import Workspace
    from herder.flows.pretrain import pretraining
    from herder.pipelines.tokens.stages import weigh_mix

    batch = case.sequences * case.length
    initial = {"tokens": steps * batch, "ramp": [{"batch_tokens": batch, "length": case.length}]}
    config = {"model": case.shape, "initial": initial, "long_context": None, "annealing": None}
    # A run as long as a real one would compile by itself.
    engine = {"compile": True, "ranks": 1} if case == CASES["h100"] else {}
    recipe = load_recipe(None, [{"pretrain": config, "mix": {"validation": 0}, "engine": engine}, *settings])
    workspace, tokens = Workspace(folder, recipe.engine), find_tokens(folder / "tokens")
    [stage] = pretraining(workspace, recipe, tokens, mix := weigh_mix(workspace, recipe.mix, tokens))
    ids, positions = Mixture(mix.path, tokens.path).sequences(case.length).read(0, steps * case.sequences)
    np.save(folder / "rows.npy", [ids, positions])
    job = {"model": stage.model.path, "folder": str(folder), "sequences": case.sequences}
    job |= {"bf16": stage.manifest["config"]["precision"] == "bf16", "cpu": recipe.engine.device == "cpu"}
    return [entry["tokens_per_second"] for entry in read_jsonl(stage.path / "log.jsonl")], job


def run_trainer(
    model: str, folder: str, sequences: int, bf16: bool, cpu: bool, rows: int, compile: bool
) -> list[float]:
    """transformers keeps documents apart where positions restart, given no attention mask and no cache."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM, PrinterCallback, Trainer, TrainerCallback, TrainingArguments

    class Clock(TrainerCallback):
        def on_step_end(self, *_, **__) -> None:
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            times.append(time.perf_counter())

    torch.compiler.reset()
    ids, positions = torch.from_numpy(np.load(Path(folder, "rows.npy")))[..., :-1]
    columns = {"input_ids": ids, "position_ids": positions, "labels": torch.where(positions > 0, ids, -100)}
    cpu = cpu or not torch.cuda.is_available()
    attention = "sdpa" if cpu or not compile else "flex_attention"
    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=rows,
        gradient_accumulation_steps=sequences // rows,
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        optim="adamw_torch_fused",
        learning_rate=1e-3,
        bf16=bf16,
        use_cpu=cpu,
        use_cache=False,
        torch_compile=compile,
        dataloader_pin_memory=not cpu,
        remove_unused_columns=False,
        logging_nan_inf_filter=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    llama = LlamaForCausalLM(LlamaConfig.from_pretrained(model, use_cache=False, attn_implementation=attention))
    data = [{name: column[row] for name, column in columns.items()} for row in range(len(ids))]
    trainer = Trainer(llama, arguments, train_dataset=data, callbacks=[Clock()])
    trainer.remove_callback(PrinterCallback)
    times = [time.perf_counter()]
    trainer.train()
    return (sequences * ids.shape[1] / np.diff(times)).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=["1M", "7M", "36M"], help=str([*CASES]))
    parser.add_argument("--rows", type=int, nargs="*", default=[1, 2, 4], help="the peer's rows in a pass")
    parser.add_argument("--compiled", type=int, nargs="*", default=[2], help="the same, with torch.compile")
    parser.add_argument("--steps", type=int, default=8, help="of which the first is not timed")
    parser.add_argument("--set", action="append", default=[], help="one of herder's settings")
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        return print(json.dumps([run_trainer(**job) for job in json.loads(options.peer)]))
    # The peer gets a process of its own, without what herder sets for OpenMP and the allocator.
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "USE_HUB_KERNELS": "NO"}
    print("| Case | herder | Trainer | Ratio | Each of its settings, as rows in a pass |")
    for name in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            write_tokens(case := CASES[name], options.steps, Path(folder, "tokens"))
            speeds, job = run_herder(case, options.steps, Path(folder), options.set)
            tries = [(rows, False) for rows in options.rows] + [(rows, True) for rows in options.compiled]
            jobs = [job | {"rows": rows, "compile": own} for rows, own in tries if case.sequences % rows == 0]
            command = [sys.executable, __file__, "--peer", json.dumps(jobs)]
            found = json.loads(subprocess.check_output(command, env=environment).splitlines()[-1]) if jobs else []
        ours, theirs = median(speeds[WARM_UP:]), [median(own[WARM_UP:]) for own in found]
        tried = (f"{own['rows']}{' compiled' * own['compile']}: {n:,.0f}" for own, n in zip(jobs, theirs, strict=True))
        best = max(theirs, default=np.nan)
        print(f"| {name} | {ours:,.0f} | {best:,.0f} | {ours / best:.2f} | {', '.join(tried)} |", flush=True)


if __name__ == "__main__":
    main()
