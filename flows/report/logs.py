"""A training stage's log, as columns. It may have a million lines, and the last may be half written."""

from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import json

from .job import Stage

FIELDS = ("step", "tokens", "length", "loss", "mean_validation_loss", "seconds_left")
SCHEMA = pa.schema(dict.fromkeys(FIELDS, pa.float64()))
BLOCK_BYTES = 4_000_000

Log = dict[str, np.ndarray]
NO_LOG = dict.fromkeys(FIELDS, np.zeros(0))


def blocks(file: BinaryIO) -> Iterator[pa.Table]:
    options = json.ParseOptions(SCHEMA, unexpected_field_behavior="ignore")
    while block := file.read(BLOCK_BYTES) + file.readline():
        if whole := block[: block.rfind(b"\n") + 1]:
            yield json.read_json(pa.BufferReader(whole), json.ReadOptions(use_threads=False), options)
        if whole != block:
            return


def read_log(stage: Stage) -> Log:
    """What a line lacks is NaN. The draft is tried first, since it may become the artifact at any moment."""
    folder = stage.artifact.path
    for own in [folder] if stage.manifest else [folder.with_suffix(".draft"), folder]:
        with suppress(FileNotFoundError), (own / stage.log).open("rb") as file:
            table = pa.concat_tables([SCHEMA.empty_table(), *blocks(file)])
            return {name: table[name].to_numpy() for name in FIELDS}
    return NO_LOG
