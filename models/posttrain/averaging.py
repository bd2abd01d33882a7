"""The weighted mean of models, a tensor at a time, and the greedy choice of which to include."""

import json
import math
import shutil
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open

from ...core.artifacts import Draft, Source
from ...core.dialogs import Row
from ...core.errors import UserError
from ...core.storage import atomically, read_json, write_json
from ..folders import load_tokenizer, loading, read_config, save_tokenizer
from ..hardware import Hardware
from ..hub import fetched
from ..ranks import counting, spread
from .scoring import validation_score

FLOATS = {"F64": torch.float64, "F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
# Settings in which two runs from one model may differ, though their weights mean the same.
INCIDENTAL = (
    "_name_or_path",
    "transformers_version",
    "transformers.js_config",
    "dtype",
    "use_cache",
    "_token_id",
    "dropout",
    "pdrop",
)


class Stored(NamedTuple):
    file: Path
    shape: list[int]
    dtype: str


class Member(NamedTuple):
    source: Source
    folder: Path
    tensors: dict[str, Stored]

    def read(self, name: str) -> torch.Tensor:
        """The file is opened each time, so that what has been read does not stay mapped."""
        with safe_open(self.tensors[name].file, "pt") as file:
            return file.get_tensor(name)


def open_member(source: Source) -> Member:
    folder = fetched(source, "model*.safetensors*", "*config.json")
    with loading(source):
        index, files = folder / "model.safetensors.index.json", ["model.safetensors"]
        if not (folder / files[0]).exists():
            if not index.exists():
                raise UserError(f"{source.path} has no model.safetensors, which averaging reads.")
            files = sorted(set(read_json(index)["weight_map"].values()))
        tensors: dict[str, Stored] = {}
        for path in (folder / name for name in files):
            with safe_open(path, "pt") as file:
                slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
                tensors |= {name: Stored(path, part.get_shape(), part.get_dtype()) for name, part in slices.items()}
    return Member(source, folder, tensors)


def traits(member: Member) -> dict[str, Any]:
    """What models must have in common for their mean to be a model."""

    def essential(settings: Any) -> Any:
        if not isinstance(settings, dict):
            return settings
        return {key: essential(value) for key, value in settings.items() if not str(key).endswith(INCIDENTAL)}

    tokenizer = load_tokenizer(member.source)
    if quantized := [name for name, stored in member.tensors.items() if stored.dtype.startswith(("F8", "I8"))]:
        raise UserError(f"{member.source.path} is quantized ({quantized[0]}), so its weights cannot be averaged.")
    return (
        {f"the setting {key}": value for key, value in essential(read_config(member.source).to_dict()).items()}
        | {f"the shape of {name}": stored.shape for name, stored in member.tensors.items()}
        | {"the vocabulary": tokenizer.get_vocab(), "the chat template": tokenizer.chat_template}
    )


def check_alike(members: Sequence[Member]) -> None:
    first = traits(members[0])
    for member in members[1:]:
        own = traits(member)
        for name in first | own:
            if (one := first.get(name)) != (other := own.get(name)):
                values = f": {one} and {other}" if len(f"{one}{other}") < 100 else ""
                raise UserError(f"{members[0].source.path} and {member.source.path} differ in {name}{values}.")


def mean_tensor(members: Sequence[Member], shares: Sequence[float], name: str, dtype: str) -> torch.Tensor:
    first = members[0].read(name)
    if dtype not in FLOATS:
        if not all(torch.equal(first, member.read(name)) for member in members[1:]):
            raise UserError(f"The models differ in {name}, which holds whole numbers and cannot be averaged.")
        return first
    # Offsets from the first, so that a weight on which all agree stays just as it is.
    mean = (first := first.to(torch.promote_types(FLOATS[dtype], torch.float32))).clone()
    for member, share in zip(members[1:], shares[1:], strict=True):
        mean.add_(member.read(name) - first, alpha=share)
    return mean.to(FLOATS[dtype])


def write_mean(members: Sequence[Member], weights: Sequence[float], folder: Path) -> None:
    """safetensors' own writer takes all tensors at once, so its format is written here: a header, then the bytes."""
    shares = [weight / sum(weights) for weight in weights]
    header: dict[str, Any] = {}
    end = 0
    kinds = {name: {member.tensors[name].dtype for member in members} for name in members[0].tensors}
    dtypes = {name: min(own) if len(own) == 1 else "F32" for name, own in kinds.items()}
    widths = {name: 1 if dtype == "BOOL" else int(dtype.lstrip("BFIU")) // 8 for name, dtype in dtypes.items()}
    for name in sorted(dtypes, key=lambda name: (-widths[name], name)):
        shape = members[0].tensors[name].shape
        start, end = end, end + math.prod(shape) * widths[name]
        header[name] = {"dtype": dtypes[name], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps({"__metadata__": {"format": "pt"}} | header).encode()
    update = counting("tensors", len(header))
    text += b" " * (-len(text) % 8)
    with atomically(folder / "model.safetensors") as path, path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for done, name in enumerate(header, 1):
            file.write(mean_tensor(members, shares, name, dtypes[name]).reshape(-1).view(torch.uint8).numpy().data)
            update(done)
    config = read_json(members[0].folder / "config.json")
    write_json(folder / "config.json", config | ({"dtype": "float32"} if max(map(len, kinds.values())) > 1 else {}))
    if (generation := members[0].folder / "generation_config.json").exists():
        shutil.copyfile(generation, folder / generation.name)
    save_tokenizer(load_tokenizer(members[0].source), folder, f"The mean of {len(members)} models")


def average(
    draft: Draft, models: Sequence[Source], weights: Sequence[float] | None, checks: list[Row], hardware: Hardware
) -> dict[str, Any]:
    """With no `weights` it goes from the best model down, and keeps each one that improves the mean's score."""
    check_alike(members := list(map(open_member, models)))

    def score(source: Source) -> float:
        return spread(partial(validation_score, source, checks), source, replace(hardware, ranks=1))[0]

    def mean_of(weights: Sequence[float], folder: Path) -> Source:
        write_mean(list(compress(members, weights)), list(filter(None, weights)), folder)
        return Source(str(folder), "")

    alone = list(map(score, models)) if checks else []
    if weights is None:
        first, *others = sorted(range(len(models)), key=lambda n: math.inf if math.isnan(alone[n]) else -alone[n])
        weights = [float(number == first) for number in range(len(models))]
        best = alone[first]
        for other in others:
            trial = [weight or float(number == other) for number, weight in enumerate(weights)]
            if (found := score(mean_of(trial, draft.scratch / "trial"))) > best:
                weights, best = trial, found
    mean = mean_of(weights, draft.path / "model")
    metrics: dict[str, Any] = {"weights": {f"model {n}": weight / sum(weights) for n, weight in enumerate(weights, 1)}}
    if checks:
        metrics["scores"] = {f"model {n}": found for n, found in enumerate(alone, 1)} | {"mean": score(mean)}
    return metrics
