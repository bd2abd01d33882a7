import random

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, pipeline

from herder.core.artifacts import Source
from herder.core.errors import UserError
from herder.core.example import task
from herder.pipelines.classify.transformer import TransformerClassifier

WORDS = " ".join(row["completion"] for row in task.dialogs()[:50]).split()
TEXTS = [" ".join(random.Random(n).choices(WORDS, k=n)) for n in (1, 300, 7, 30, 2, 12, 13)]


def by_pipeline(folder):
    peer = pipeline("text-classification", str(folder), device="cpu")
    labels = list(peer.model.config.id2label.values())
    found = [
        {one["label"]: one["score"] for one in own} for own in peer(TEXTS, truncation=True, max_length=64, top_k=None)
    ]
    return np.array([[own[label] for label in labels] for own in found])


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("roberta", {"num_labels": 3}),
        ("bert", {"num_labels": 1, "problem_type": "regression"}),
        ("distilbert", {"num_labels": 2, "problem_type": "multi_label_classification", "hidden_dim": 64}),
        ("electra", {"num_labels": 1}),
        ("gpt2", {"num_labels": 2, "pad_token_id": None}),
    ],
)
def test_sorted_batches_give_the_scores_of_transformers_pipeline(make_encoder, family, settings):
    folder = make_encoder(AutoModelForSequenceClassification, family, **settings)
    found = TransformerClassifier(Source(str(folder), ""), 64, "cpu", "fp32", 200).predict(TEXTS)
    assert found == pytest.approx(by_pipeline(folder), abs=1e-4) and found.std(0).min() > 0.003


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs x86")
def test_eight_bits_stay_close_and_do_not_depend_on_the_batch(make_encoder):
    shape = {"hidden_size": 256, "num_labels": 1, "problem_type": "regression", "initializer_range": 0.05}
    folder = make_encoder(AutoModelForSequenceClassification, "roberta", **shape)
    classifier, expected = TransformerClassifier(Source(str(folder), ""), 64, "cpu", "int8", 200), by_pipeline(folder)
    found = classifier.predict(TEXTS)
    assert 1e-5 < np.abs(found - expected).max() < 0.2 * expected.std()
    assert classifier.predict(TEXTS[3:4]) == pytest.approx(found[3:4], abs=0.02 * expected.std())


def test_a_model_with_no_head_is_refused(make_encoder):
    with pytest.raises(UserError, match="no trained classification head"):
        TransformerClassifier(Source(str(make_encoder(AutoModel, "roberta")), ""), 64, "cpu", "fp32", None)
