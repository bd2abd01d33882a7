"""From a data rank's rows to its passes: single rows of whole documents, of which a context rank has its chunks."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..attention import Attender
from ..parallel.footprint import Cut
from ..parallel.mesh import Mesh
from .documents import Documents, SharedDocuments, ShortRows, is_short

UNSCORED = -1


class Rows(NamedTuple):
    tokens: np.ndarray
    positions: np.ndarray
    targets: np.ndarray

    @classmethod
    def of(cls, tokens: np.ndarray, positions: np.ndarray) -> Self:
        """From the loader's rows. A document's last token cannot know what document comes next."""
        return cls(tokens[:, :-1], positions[:, :-1], np.where(positions[:, 1:] > 0, tokens[:, 1:], UNSCORED))

    def filled(self, rows: int, length: int) -> Self:
        """What is added is a document of its own in each row, with no targets."""
        count, given = self.tokens.shape
        if (count, given) == (rows, length):
            return self
        arrays = np.zeros((3, rows, length), np.int64)
        arrays[1, :, :given] = range(given)
        arrays[1, :, given:] = range(length - given)
        arrays[2] = UNSCORED
        arrays[:, :count, :given] = self
        return type(self)(*arrays)


@dataclass
class Pass:
    documents: Attender
    rows: np.ndarray
    """The row of each target."""
    tokens: Tensor
    positions: Tensor
    scored: Tensor
    """The places that have a target."""
    targets: Tensor
    scores: Tensor | None = None
    """From the last stage: each target's loss, and whether it was not the likeliest token."""


def chunk_places(rows: int, length: int, ranks: int) -> np.ndarray:
    """[rank, token]. Rank i has chunks i and 2 × ranks - 1 - i of each row, so all have equal work in attention."""
    chunks = np.arange(rows * length).reshape(rows, 2 * ranks, -1)
    return np.stack([chunks[:, [rank, -1 - rank]].ravel() for rank in range(ranks)])


def shared_documents(positions: np.ndarray, mesh: Mesh) -> tuple[np.ndarray, Documents]:
    """This context rank's places in the rows, laid end to end, and what each of them attends to."""
    flat = positions.ravel()
    everyones = chunk_places(len(positions), positions.shape[1], mesh.degrees.context)
    places = everyones[mesh.context]
    starts = np.flatnonzero((flat[places] == 0) | (np.diff(places, prepend=-2) != 1))
    queries = np.diff(starts, append=len(places))
    lasts = places[starts + queries - 1]
    seen = np.concatenate([np.arange(last - flat[last], last + 1) for last in lasts])
    gathered = torch.as_tensor(np.argsort(everyones, axis=None)[seen], device=mesh.device)
    return places, SharedDocuments(queries, flat[lasts] + 1, gathered, mesh.work["context"])


def pass_of(rows: Rows, places: np.ndarray, device: str, documents: Attender | None = None) -> Pass:
    """`places` count through the rows. Unless `documents` are given, they are those of whole ones, or of short rows."""
    tokens, positions, targets = (array[np.divmod(places, array.shape[1])] for array in rows)
    if not documents and is_short(rows.tokens.shape[1], device):
        documents = ShortRows(positions.reshape(-1, rows.tokens.shape[1]))
    elif not documents:
        lengths = np.diff(np.flatnonzero(positions == 0), append=len(positions))
        documents = Documents(lengths, lengths, device)
    scored = np.flatnonzero(targets != UNSCORED)
    tensors = (torch.as_tensor(own, device=device) for own in (tokens[None], positions[None], scored, targets[scored]))
    return Pass(documents, places[scored] // rows.tokens.shape[1], *tensors)


def passes_of(rows: Rows, cut: Cut, mesh: Mesh) -> list[Pass]:
    # Ranks must keep in step, and one process need not compute rows that are empty.
    rows = rows.filled(cut.passes * cut.rows if mesh.split else len(rows.tokens), cut.length)
    passes = []
    for first in range(0, len(rows.tokens), cut.rows):
        own = rows.positions[first : first + cut.rows]
        places, documents = shared_documents(own, mesh) if mesh.degrees.context > 1 else (np.arange(own.size), None)
        passes.append(pass_of(rows, first * cut.length + places, mesh.device, documents))
    return passes
