"""Scoring with any Hugging Face sequence classifier."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from ...core.artifacts import Source
from ...core.encoders import context_of, first_tokens, like_lengths, padded
from ...core.errors import UserError
from .encoder import streamline

# A CPU is fastest while a batch stays in its cache, and wastes least on padding then.
BATCH_TOKENS = {"cpu": 512, "cuda": 32_768, "mps": 8192}
INT8_WIDTH = 256


class TransformerClassifier:
    def __init__(self, source: Source, max_tokens: int, device: str, precision: str, batch_tokens: int | None) -> None:
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(source.path, revision=source.revision)
            model, report = AutoModelForSequenceClassification.from_pretrained(
                source.path, revision=source.revision, dtype=torch.float32, output_loading_info=True
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"{source.path} could not be loaded as a classifier: {str(error).splitlines()[0]}"
            ) from None
        if report["missing_keys"]:
            raise UserError(f"{source.path} has no trained classification head. `herder classifier train` makes one.")
        self.config, self.device = model.config, torch.device(device)
        self.labels = [self.config.id2label[number] for number in range(self.config.num_labels)]
        self.max_tokens = min(max_tokens, context_of(self.config, self.tokenizer))
        # A decoder that has no padding token cannot find the end of a row, so it takes one at a time.
        self.batch_tokens = (batch_tokens or BATCH_TOKENS[self.device.type]) * (self.config.pad_token_id is not None)
        layers = streamline(model.eval().requires_grad_(False))
        self.model = model.to(self.device, torch.bfloat16 if precision == "bf16" else torch.float32)
        if precision == "int8" and layers and self.config.hidden_size >= INT8_WIDTH:
            from .int8 import to_int8

            text = Path(__file__).with_name("probe.txt").read_text(encoding="utf-8")
            to_int8(layers[:-1], lambda: self.logits(first_tokens(self.tokenizer, [text], self.max_tokens)))

    @torch.no_grad()
    def logits(self, rows: Sequence[list[int]]) -> torch.Tensor:
        inputs = padded(rows, self.config.pad_token_id or 0)
        if inputs["attention_mask"].all():  # transformers would wait for the GPU to find that out.
            del inputs["attention_mask"]
        return self.model(**{name: torch.from_numpy(array).to(self.device) for name, array in inputs.items()}).logits

    def predict(self, texts: Sequence[str]) -> np.ndarray:
        """A row for each text and a column for each label, as `transformers.pipeline` gives them."""
        rows = first_tokens(self.tokenizer, texts, self.max_tokens)
        batches, found = like_lengths(rows, self.batch_tokens), np.empty((len(texts), len(self.labels)), np.float32)
        logits: Any = torch.cat([self.logits([rows[row] for row in batch]) for batch in batches]).float()
        if self.config.problem_type != "regression":
            apart = self.config.problem_type == "multi_label_classification" or len(self.labels) == 1
            logits = logits.sigmoid() if apart else logits.softmax(-1)
        found[np.concatenate(batches)] = logits.cpu().numpy()
        return found
