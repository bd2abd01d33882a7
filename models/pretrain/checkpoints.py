"""Distributed checkpoints, as safetensors. Each rank writes its own shards, and any number of ranks can read them."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch.distributed.checkpoint as dcp
from safetensors import SafetensorError
from torch import Tensor, distributed

from ...core.errors import UserError
from ...core.storage import file_sizes, read_json, remove_folder, write_json
from ..parallel.mesh import Mesh
from .state import Place, State

PLACE = "place.json"


@contextmanager
def unwrapping() -> Iterator[None]:
    """torch wraps all ranks' errors in one, which would hide a full disk."""
    warnings.filterwarnings("ignore", "torch.distributed is disabled, unavailable or uninitialized")
    try:
        yield
    except dcp.CheckpointException as error:
        raise next(iter(error.failures.values()))[0] from None


def read_tensors(folder: Path, tensors: dict[str, Tensor]) -> None:
    """From a checkpoint or from a stock model. A rank reads only its own shards, and needs no other rank for it."""
    try:
        with unwrapping():
            dcp.load(dict(tensors), storage_reader=dcp.HuggingFaceStorageReader(str(folder)), no_dist=True)
    except (AssertionError, RuntimeError, SafetensorError, ValueError) as error:
        raise UserError(f"{folder} could not be loaded: {str(error).splitlines()[0]}") from None


def read_place(folder: Path) -> Place:
    return Place(**read_json(folder / PLACE)["place"])


def write_place(folder: Path, place: dict[str, Any]) -> None:
    write_json(folder / PLACE, {"place": place, "files": file_sizes(folder)})


def is_whole(folder: Path) -> bool:
    with suppress(FileNotFoundError, ValueError):
        return all((folder / name).stat().st_size == size for name, size in read_json(folder / PLACE)["files"].items())
    return False


class Checkpoints:
    def __init__(self, folder: Path, keep: int, mesh: Mesh, describe: Callable[[Path], None]) -> None:
        """`describe` adds what makes a checkpoint a model's folder."""
        self.folder, self.keep, self.mesh, self.describe = folder, keep, mesh, describe
        # Writing overlaps with training, so it has a line of its own to the other ranks.
        self.options = {"process_group": distributed.new_group(backend="gloo")} if mesh.split else {"no_dist": True}
        self.committer = ThreadPoolExecutor(1)
        self.pending: Future[None] | None = None

    def prune(self) -> int:
        """Keep only the newest that are whole, and return the last one's step."""
        named = {own.name.removeprefix("step-"): own for own in self.folder.glob("step-*")}
        folders = {int(step): folder for step, folder in named.items() if step.isdigit()}
        kept = sorted(step for step, folder in folders.items() if is_whole(folder))[-self.keep :]
        for step in folders.keys() - kept:
            remove_folder(folders[step])
        return max(kept, default=0)

    def latest(self) -> Path | None:
        """Every rank calls this, and so waits until the first has committed what was being written."""
        self.wait()
        step = int(self.mesh.total(self.prune() if self.mesh.leads else 0))
        return self.folder / f"step-{step}" if step else None

    def writer(self, folder: Path) -> dict[str, Any]:
        return self.options | {"storage_writer": dcp.HuggingFaceStorageWriter(str(folder), save_distributed=True)}

    def write(self, folder: Path, tensors: dict[str, Tensor]) -> None:
        self.wait()
        if self.mesh.leads:
            remove_folder(folder)
        self.mesh.total(0)
        with unwrapping():
            dcp.save(tensors, **self.writer(folder))

    def save(self, state: State) -> None:
        """It returns once the state has been copied to the host's memory."""
        self.wait()
        folder = self.folder / f"step-{state.place.step}"
        tensors = {name: own.detach() for name, own in state.tensors().items()}
        with unwrapping():
            written = dcp.async_save(tensors, **self.writer(folder))
        self.pending = self.committer.submit(self.commit, written, folder, asdict(state.place))

    def commit(self, written: Any, folder: Path, place: dict[str, Any]) -> None:
        with unwrapping():
            written.result()
        if self.mesh.leads:
            self.describe(folder)
            write_place(folder, place)
            self.prune()

    def wait(self) -> None:
        pending, self.pending = self.pending, None
        if pending:
            pending.result()
