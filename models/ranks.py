"""Run one function on several ranks: processes of this machine, each with a GPU of its own or a share of the cores."""

import gc
import os
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from ..core import progress
from ..core.artifacts import Source
from ..core.errors import UserError
from .hardware import WORTH_SPREADING_BYTES, Hardware
from .memory import keeping_freed_memory

type Job[Result] = Callable[[Hardware], Result]

MAX_THRIFT = 16
# The collector would take seconds over what the imports make.
PROGRAM = f"import gc, sys; gc.set_threshold(100_000); from {__name__} import serve; serve(int(sys.argv[1]))"

parent: Connection | None = None


def spread[Result](job: Job[Result], model: Source, hardware: Hardware, grouped: bool = False) -> list[Result]:
    """Each rank's result. `grouped` ranks can talk to each other."""
    if hardware.ranks is None:
        weights = sum(file.stat().st_size for file in Path(model.path).glob("*.safetensors"))
        every = hardware.device == "cuda" and not 0 < weights < WORTH_SPREADING_BYTES
        hardware = replace(hardware, ranks=torch.cuda.device_count() if every else 1)
    advice = "Lower max_length or max_new_tokens, train with `lora`, or use more GPUs."
    return thriftily(job, hardware, grouped, model.path, advice)


def thriftily[Result](job: Job[Result], hardware: Hardware, grouped: bool, model: str, advice: str) -> list[Result]:
    """If memory runs out, all ranks start again with less."""
    while hardware.thrift <= MAX_THRIFT:
        try:
            return [perform(job, hardware)] if hardware.size == 1 else launch(job, hardware, grouped)
        except torch.OutOfMemoryError:
            progress.announce("out of memory", "starting again with smaller passes")
            hardware = replace(hardware, thrift=2 * hardware.thrift)
        finally:
            if hardware.device == "cuda":
                gc.collect()
                torch.cuda.empty_cache()
    raise UserError(f"{model} does not fit in the {hardware.device} device's memory, even in small passes. {advice}")


def perform[Result](job: Job[Result], hardware: Hardware) -> Result:
    with keeping_freed_memory(hardware):
        return job(hardware)


def counting(what: str, total: int) -> Callable[..., None]:
    """Progress that works on a rank too. Only the first rank's is shown."""
    if parent is None:
        return progress.counting(what, total)
    send = parent.send
    send(("counting", (what, total)))
    return lambda *done: send(("done", done))


def announce(title: str, outcome: str) -> None:
    """From a rank too, without tearing the parent's bar."""
    if parent is None:
        return progress.announce(title, outcome)
    parent.send(("announce", (title, outcome)))


def everyones[Result](value: Result, hardware: Hardware) -> list[Result]:
    """The value of each of the grouped ranks. It also waits for them all."""
    values = [value] * hardware.size
    if hardware.size > 1:
        distributed.all_gather_object(values, value)
    return values


def environment(rank: int, hardware: Hardware) -> dict[str, str]:
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    variables = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    variables["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // hardware.size))
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)
    if hardware.device == "cuda":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        variables["CUDA_VISIBLE_DEVICES"] = visible.split(",")[rank] if visible else str(rank)
    return variables


def launch[Result](job: Job[Result], hardware: Hardware, grouped: bool) -> list[Result]:
    if os.name != "posix":
        raise UserError("Several ranks need Linux or macOS. Set engine.ranks to 1.")
    with ExitStack() as stack:
        # Ranks meet through a file in a private folder, so no port is open for that.
        meeting = Path(stack.enter_context(tempfile.TemporaryDirectory()), "meeting")
        lines = []
        for rank in range(hardware.size):
            ours, theirs = Pipe()
            with theirs:
                command = [sys.executable, "-P", "-c", PROGRAM, str(theirs.fileno())]
                options: dict[str, Any] = {"pass_fds": [theirs.fileno()], "stdin": subprocess.DEVNULL, "stdout": 2}
                process = subprocess.Popen(command, env=environment(rank, hardware), process_group=0, **options)
            stack.enter_context(ours)
            stack.callback(process.wait)
            stack.callback(process.kill)
            lines.append(ours)
        for rank, line in enumerate(lines):
            line.send((job, replace(hardware, rank=rank), meeting if grouped else None))
        return collect(lines)


def collect(lines: list[Any]) -> list[Any]:
    results: dict[int, Any] = {}
    while waiting := [line for rank, line in enumerate(lines) if rank not in results]:
        for line in wait(waiting):
            rank = lines.index(line)
            try:
                kind, value = lines[rank].recv()
            except (EOFError, ConnectionError):
                raise UserError(f"Rank {rank} was killed, perhaps for memory. The same command goes on.") from None
            if kind == "error":
                raise value
            if kind == "result":
                results[rank] = value
            elif kind == "announce":
                progress.announce(*value)
            elif rank == 0 and kind == "counting":
                update = progress.counting(*value)
            elif rank == 0:
                update(*value)
    return [results[rank] for rank in range(len(lines))]


def serve(descriptor: int) -> None:
    """The life of a rank. It stays until the parent ends it, so that no other rank fails first for want of it."""
    global parent
    line = parent = Connection(descriptor)
    job, hardware, meeting = line.recv()

    def end_with_parent() -> None:
        line.poll(None)
        os._exit(1)

    threading.Thread(target=end_with_parent).start()
    try:
        if meeting:
            store = distributed.FileStore(str(meeting), hardware.size)
            backend = "nccl" if hardware.device == "cuda" else "gloo"
            distributed.init_process_group(backend, store=store, rank=hardware.rank, world_size=hardware.size)
        line.send(("result", perform(job, hardware)))
    except (UserError, OSError, SystemExit, torch.OutOfMemoryError) as error:
        line.send(("error", error))
    except BaseException:
        line.send(("error", RuntimeError(f"Rank {hardware.rank} failed.\n{traceback.format_exc()}")))
