"""A model's folder, or a checkpoint of any number of ranks, as the oracle's weights. It needs no torch."""

import json
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.artifacts import Source
from ...core.errors import UserError
from ..pretrain.start import llama_settings, shape_of, weights_folder
from .llama import Llama

# safetensors' own reader has no bf16 for NumPy. It is the upper half of an fp32.
STORED = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class Piece(NamedTuple):
    corner: list[int]
    values: np.ndarray


def find_pieces(folder: Path) -> dict[str, list[Piece]]:
    found = defaultdict(list)
    for path in sorted(folder.glob("*.safetensors")):
        try:
            file = np.memmap(path, np.uint8, "r")
            start = 8 + int(file[:8].view("<u8")[0])
            header = json.loads(bytes(file[8:start]))
            shards = json.loads((header.pop("__metadata__", None) or {}).get("DCP_SHARDING_INFO", "{}"))
            for name, entry in header.items():
                values = (
                    file[start:][slice(*entry["data_offsets"])].view(STORED[entry["dtype"]]).reshape(entry["shape"])
                )
                found[name].append(Piece(shards[name]["saved_offsets"] if shards else [0] * values.ndim, values))
        except (IndexError, KeyError, ValueError):
            raise UserError(f"{path} is cut short, or is not a safetensors file of floats.") from None
    return dict(found)


def assemble(folder: Path, pieces: dict[str, list[Piece]], name: str) -> np.ndarray:
    """In fp64, and only while it is used."""
    if name not in pieces:
        raise UserError(f"{folder} has no weight {name}, so it is not a Llama that writes text.")
    ends = [np.add(corner, values.shape) for corner, values in pieces[name]]
    whole = np.zeros([max(axis) for axis in zip(*ends, strict=True)])
    for (corner, values), end in zip(pieces[name], ends, strict=True):
        widened = (values.astype("<u4") << 16).view("<f4") if values.dtype == STORED["BF16"] else values
        whole[tuple(map(slice, corner, end))] = widened
    return whole


def load_oracle(source: Source) -> Llama:
    settings: dict[str, Any] = {"rms_norm_eps": 1e-6, "tie_word_embeddings": False} | llama_settings(source)
    rope = settings["rope_parameters"]["rope_type"]
    activation = settings.get("hidden_act", "silu")
    unlike = {
        "biases": settings.get("attention_bias") or settings.get("mlp_bias"),
        f"{rope} RoPE": rope not in ("default", "llama3"),
        f"the activation {activation}": activation != "silu",
    }
    if any(unlike.values()):
        raise UserError(f"{source.path} has {' and '.join(filter(unlike.get, unlike))}, which Llama 3 has not.")
    folder = weights_folder(source)
    return Llama(settings | {"head_dim": shape_of(settings).channels}, partial(assemble, folder, find_pieces(folder)))
