"""py3langid's model, applied by a compiled loop. Its own gives the same answers, and is many times slower."""

import unicodedata
from functools import cache
from importlib.metadata import version

import numpy as np
import pyarrow as pa

from ..arrays import buffers, cached_arrays
from ..engine.worker import loading
from ..kernels import compiled


def unpack() -> dict[str, np.ndarray]:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    model = LanguageIdentifier.from_model_file(MODEL_FILE)
    return {
        "moves": np.asarray(model.tk_nextmove, np.uint32),
        "rows": np.asarray(model.tk_row, np.uint32),
        "features": np.asarray(model.tk_output, np.int32),
        "weights": model.nb_ptc.astype(np.float32),
        "priors": model.nb_pc,
        "classes": np.array(model.nb_classes),
    }


@cache
@loading()
def model() -> dict[str, np.ndarray]:
    return cached_arrays(f"py3langid-{version('py3langid')}", unpack)


@compiled(nogil=True, fastmath=True)
def add_evidence(
    data: np.ndarray,
    offsets: np.ndarray,
    moves: np.ndarray,
    rows: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
    met: np.ndarray,
) -> None:
    """Walk the model's automaton over each text's bytes, and add each feature's weights, by the log of its count."""
    counts, seen = np.zeros(len(weights), np.int32), np.empty(len(weights), np.int32)
    for text in range(len(scores)):
        state, own = np.uint32(0), scores[text]
        for at in range(offsets[text], offsets[text + 1]):
            state = moves[np.int64(rows[state]) * 256 + np.int64(data[at])]
            feature = features[state]
            if feature >= 0:
                seen[met[text]] = feature
                met[text] += counts[feature] == 0
                counts[feature] += 1
        for found in seen[: met[text]]:
            factor, row = np.log1p(np.float32(counts[found])), weights[found]
            counts[found] = 0
            for column in range(len(own)):
                own[column] += factor * row[column]


def labels() -> list[str]:
    return list(dict.fromkeys(model()["classes"].tolist()))


def identify(texts: list[str]) -> tuple[list[str], np.ndarray]:
    tables, names = model(), labels()
    plain = [unicodedata.normalize("NFC", text.lower() if text.isupper() else text) for text in texts]
    data, offsets = buffers(pa.array(plain, pa.large_string()))
    scores, met = np.zeros((len(texts), len(tables["priors"])), np.float32), np.zeros(len(texts), np.int64)
    add_evidence(data, offsets, tables["moves"], tables["rows"], tables["features"], tables["weights"], scores, met)
    scores = (scores + tables["priors"] * (met > 0)[:, None]) / np.sqrt(np.maximum(1, np.diff(offsets)))[:, None]
    chances = np.exp(scores - scores.max(1, keepdims=True))
    # A language that has two scripts has two classes.
    chances = chances @ (tables["classes"][:, None] == np.array(names)).astype(chances.dtype)
    return [names[best] for best in chances.argmax(1)], chances.max(1) / chances.sum(1)
