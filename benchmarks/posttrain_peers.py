"""What `posttrain.py` compares with: stock TRL and transformers, with what can be done to speed them up.

Checkpointing and TRL's padding to multiples of 128 are off, and rows of like length share a forward pass.
"""

from collections import defaultdict

import datasets
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer, PrinterCallback
from trl import DPOConfig, DPOTrainer, RewardConfig, RewardTrainer, SFTConfig, SFTTrainer

K = 10
OPTIONS = {
    "plain": {},
    "precompute": {"precompute_ref_log_probs": True},
    "padding-free": {"padding_free": True, "max_length": None},
}
VARIANTS = defaultdict(lambda: ["plain"], dpo=["plain", "precompute"], sft=["plain", "padding-free"])
datasets.disable_progress_bars()


def load(kind, source, hardware, dtype=torch.float32, **options):
    return kind.from_pretrained(source.path, dtype=dtype, **options).to(hardware.device)


def trl(trainer, config, models, columns, source, rows, hardware, folder, options, batch, variant):
    """The same optimizer steps as herder's, with master weights in fp32."""
    steps = (rows[start : start + options.step] for start in range(0, len(rows), options.step))
    ordered = [
        row
        for step in steps
        for row in sorted(step, key=lambda row: row["sizes"][0] + max(row["sizes"][1 : len(columns)]))
    ]
    tokenizer = AutoTokenizer.from_pretrained(source.path)
    yield
    arguments = config(
        str(folder),
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=max(1, options.step // batch),
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        pad_to_multiple_of=None,
        activation_checkpointing=False,
        bf16=hardware.precision == "bf16",
        use_cpu=hardware.device == "cpu",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **OPTIONS[variant],
    )
    data = datasets.Dataset.from_list([{new: row[old] for new, old in columns.items()} for row in ordered])
    running = trainer(*models, args=arguments, train_dataset=data, processing_class=tokenizer)
    running.remove_callback(PrinterCallback)
    running.train()
    yield len(running.train_dataset)


PAIRS = {name: name for name in ("prompt", "chosen", "rejected")}


def dpo(source, rows, hardware, *given):
    models = [load(AutoModelForCausalLM, source, hardware) for _ in range(1 if given[-1] == "precompute" else 2)]
    return trl(DPOTrainer, DPOConfig, models, PAIRS, source, rows, hardware, *given)


def reward(source, rows, hardware, *given):
    model = load(AutoModelForSequenceClassification, source, hardware, num_labels=1)
    return trl(RewardTrainer, RewardConfig, [model], PAIRS, source, rows, hardware, *given)


def sft(source, rows, hardware, *given):
    model, columns = load(AutoModelForCausalLM, source, hardware), {"prompt": "prompt", "completion": "chosen"}
    return trl(SFTTrainer, SFTConfig, [model], columns, source, rows, hardware, *given)


def padded_batches(tokenizer, dialogs, batch, device, **options):
    ids = sorted(tokenizer.apply_chat_template(dialogs, return_dict=False, **options), key=len)
    for start in range(0, len(ids), batch):
        yield tokenizer.pad({"input_ids": ids[start : start + batch]}, return_tensors="pt").to(device)


def score(source, work, hardware, folder, options, batch, variant):
    model = load(AutoModelForSequenceClassification, source, hardware, hardware.dtype, num_labels=1)
    tokenizer = AutoTokenizer.from_pretrained(source.path)
    yield
    dialogs = [row["prompt"] + answer for row, answers in work for answer in answers]
    with torch.inference_mode():
        batches = padded_batches(tokenizer, dialogs, batch, hardware.device)
        scores = torch.cat([model(**inputs, use_cache=False).logits for inputs in batches]).tolist()
    yield len(scores)


def sample(source, rows, hardware, folder, options, batch, variant):
    """`batch` counts prompts. Tokens count up to each sample's stop."""
    model = load(AutoModelForCausalLM, source, hardware, hardware.dtype)
    tokenizer, tokens = AutoTokenizer.from_pretrained(source.path, padding_side="left"), 0
    stops = list(range(options.stops or 0)) or [tokenizer.eos_token_id]
    decoding = {"do_sample": True, "top_k": 0, "top_p": options.top_p, "max_new_tokens": options.max_new_tokens}
    torch.manual_seed(0)
    yield
    prompts = [row["prompt"] for row in rows]
    for inputs in padded_batches(tokenizer, prompts, batch, hardware.device, add_generation_prompt=True):
        new = model.generate(**inputs, num_return_sequences=K, eos_token_id=stops, **decoding)
        stopped = torch.isin(new[:, inputs["input_ids"].shape[1] :], torch.tensor(stops, device=new.device)).int()
        tokens += int((stopped.cumsum(1) - stopped == 0).sum())
    yield tokens
