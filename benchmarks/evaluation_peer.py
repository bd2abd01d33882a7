"""lm-evaluation-harness on local files, with the prompts of its own arc_easy, piqa and lambada_openai."""

import json
import os
import sys
import time
from pathlib import Path

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0", "TQDM_DISABLE": "1"}

from lm_eval.api.task import ConfigurableTask
from lm_eval.evaluator import evaluate
from lm_eval.models.huggingface import HFLM
from transformers import LlamaForCausalLM  # noqa: F401  Its imports are not timed.

CHOICE = {
    "output_type": "multiple_choice",
    "doc_to_text": "{{query.rstrip()}}\nAnswer:",
    "doc_to_choice": "choices",
    "doc_to_target": "gold",
}
CLOZE = {"output_type": "loglikelihood", "doc_to_text": "{{context}}", "doc_to_target": "{{' ' + continuation}}"}


def run(model: str, file: Path, size: str) -> dict:
    data = {"data_files": {"test": str(file)}, "cache_dir": str(file.parent / "datasets")}
    config = {"task": file.stem, "dataset_path": "json", "dataset_kwargs": data, "test_split": "test", "num_fewshot": 0}
    config |= {"metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}]}
    task = ConfigurableTask(config=config | (CLOZE if "lambada" in file.stem else CHOICE))
    started = time.perf_counter()
    loaded = HFLM(model, device="cpu", dtype="float32", batch_size=size)
    samples = evaluate(loaded, {file.stem: task}, bootstrap_iters=0, log_samples=True)["samples"][file.stem]
    return {
        "seconds": time.perf_counter() - started,
        "right": [float(sample["acc"]) for sample in samples],
        "log_likelihoods": [float(own) for sample in samples for own, _ in sample["filtered_resps"]],
    }


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    runs = [{size: run(job["model"], Path(file), size) for size in job["sizes"]} for file in job["files"]]
    Path(sys.argv[2]).write_text(json.dumps(runs))
