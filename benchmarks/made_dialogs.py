"""Dialogs, preferences and tasks of any size, and very small models for them. No setting was chosen on these.

Rows are real ones, taken in turn, with a number in the question so that no two are the same.
"""

import csv
import gzip
import json
import random
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import made_inputs
from bench import Bench

# The documents stay as they are, and a small vocabulary keeps the logits from hiding herder's own work.
TOKENS_ONLY = [
    "--set=corpus={dedup: null, heuristics: null, quality: null, language: null, redaction: null}",
    "--set=tokenizer={vocabulary: 1008, special_tokens: 16}",
]
ONE_STAGE = ["--set=pretrain={long_context: null, annealing: null}"]
SHAPE = "--set=pretrain.model={layers: 1, width: 16, ffn: 32, heads: 1, kv_heads: 1}"


def repeated(bench: Bench, source: str, count: int, renumber: Callable[[dict, str], dict]) -> Path:
    def make(path: Path) -> None:
        with gzip.open(bench.data / source, "rt", encoding="utf-8") as file:
            rows = list(map(json.loads, file))
        random.Random(0).shuffle(rows)
        numbered = (renumber(row, f"{number}. ") for number, row in enumerate(islice(cycle(rows), count)))
        path.write_text("".join(json.dumps(row) + "\n" for row in numbered))

    return bench.once(f"{count}-{source.replace('/', '-').removesuffix('.gz')}", make)


def in_column(name: str) -> Callable[[dict, str], dict]:
    return lambda row, number: row | {name: number + row[name]}


def dialogs(bench: Bench, count: int) -> Path:
    return repeated(bench, "dialogs/dolly.jsonl.gz", count, in_column("instruction"))


def pairs(bench: Bench, count: int) -> Path:
    def renumber(row: dict, number: str) -> dict:
        first, *rest = row["prompt"]
        return row | {"prompt": [in_column("content")(first, number), *rest]}

    return repeated(bench, "preferences/train.jsonl.gz", count, renumber)


def questions(bench: Bench, count: int) -> Path:
    return repeated(bench, "benchmarks/arc-easy.jsonl.gz", count, in_column("query"))


def sums(bench: Bench, count: int) -> Path:
    return repeated(bench, "benchmarks/gsm8k-test.jsonl.gz", count, in_column("question"))


def runs(bench: Bench, count: int) -> Path:
    """Chinchilla's, with a hundredth of noise in the loss."""

    def make(path: Path) -> None:
        with (bench.data / "scaling/chinchilla.csv").open() as file:
            rows, chance = list(csv.DictReader(file)), random.Random(0)
        chance.shuffle(rows)
        noisy = ((row["params"], row["flops"], float(row["loss"]) * chance.gauss(1, 0.01)) for row in cycle(rows))
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("params", "flops", "loss"), *islice(noisy, count)])

    return bench.once(f"runs-{count}.csv", make)


def corpus(bench: Bench, count: int) -> Path:
    documents = made_inputs.documents(bench, count)
    return bench.output(f"small-tokens-{count}", "corpus", documents, "--tokenizer", "train", *TOKENS_ONLY)


def base_model(bench: Bench) -> Path:
    length = "--set=pretrain.initial={tokens: 100K, ramp: [{batch_tokens: 2048, length: 2048}]}"
    return bench.output("base", "pretrain", corpus(bench, 200), SHAPE, *ONE_STAGE, length)


def chat_model(bench: Bench) -> Path:
    settings = "--set=posttrain.sft={steps: 100, batch_size: 4}"
    return bench.output("chat", "sft", "--model", base_model(bench), "--data", dialogs(bench, 100), settings)


def reward_model(bench: Bench) -> Path:
    return bench.output("reward", "reward", "--model", base_model(bench), "--data", pairs(bench, 100))


def wide_model(bench: Bench, layers: int, seed: int) -> Path:
    """Random weights, 3M to a layer, for commands that only move them."""

    def make(folder: Path) -> None:
        import torch
        from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

        tokenizer = AutoTokenizer.from_pretrained(chat_model(bench) / "model")
        shape = {"hidden_size": 512, "intermediate_size": 1536, "num_attention_heads": 8, "num_key_value_heads": 2}
        torch.manual_seed(seed)
        config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=layers, **shape)
        LlamaForCausalLM(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)

    return bench.once(f"wide-{layers}-{seed}", make)
