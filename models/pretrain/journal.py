"""Each step's figures: in `log.jsonl`, on the terminal, and to the trackers."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import torch

from ...core.progress import LOG_SECONDS, console
from ..hardware import Hardware
from ..ranks import announce, counting
from ..trackers import Track, tracking
from .state import Place

LOG = "log.jsonl"
# Dense bf16, by their makers' data sheets. The first that the name holds counts.
TERAFLOPS = {"H100 NVL": 835, "H100 PCIe": 756, "H200 NVL": 835, "H100": 989, "H200": 989, "B200": 2250, "A100": 312}
SMOOTHING = 0.1


def peak_flops(hardware: Hardware) -> float:
    """Of all ranks."""
    name = torch.cuda.get_device_name() if (hardware.device, hardware.precision) == ("cuda", "bf16") else ""
    listed = hardware.peak_teraflops or next((peak for model, peak in TERAFLOPS.items() if model in name), 0)
    return hardware.size * (1e12 * listed or product_flops(hardware.device, hardware.dtype))


@cache
def product_flops(device: str, dtype: torch.dtype) -> float:
    """The speed of a product of square matrices, large enough to take 10 ms."""
    size, best = 256, 0.0
    while True:
        matrix, times = torch.ones(size, size, device=device, dtype=dtype), []
        for _ in range(8):
            started = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            times.append(time.perf_counter() - started)
        best, size = max(best, 2 * size**3 / min(times)), 2 * size
        if min(times) > 0.01:
            return best


@dataclass
class Journal:
    file: BinaryIO
    track: Track
    place: Place
    steps: int
    peak: float

    def __post_init__(self) -> None:
        self.update, self.shown = counting("steps", self.steps), time.monotonic()
        self.pace, self.timed = 0.0, 0

    def speed(self, seconds: float, tokens: int, flops: float, tokens_left: int) -> dict[str, float]:
        # The first step also warms up and compiles, so it says nothing of those to come.
        self.pace += (seconds / tokens - self.pace) * max(SMOOTHING, 1 / max(1, self.timed))
        self.timed += 1
        left = round(tokens_left * self.pace, 1)
        return {
            "tokens_per_second": round(tokens / seconds, 1),
            "mfu": flops / seconds / self.peak,
            "seconds_left": left,
        }

    def write(self, entry: dict[str, Any], last: bool) -> None:
        self.file.write(json.dumps(entry).encode() + b"\n")
        self.place.log_bytes = self.file.tell()
        self.track(entry["step"], scalars(entry))
        note = f"loss {entry['loss']:.3f}, gradient norm {entry['gradient_norm']:.2f}, "
        note += f"{entry['tokens_per_second']:,.0f} tokens/s, MFU {entry['mfu']:.0%}, "
        note += f"{timedelta(seconds=round(entry['seconds_left']))} left"
        # A bar has no room for all that, so a terminal gets it as lines above the bar.
        self.update(entry["step"] - self.place.began, note.partition(",")[0] if console.is_terminal else note)
        title = f"  step {entry['step']:,}"
        if last or (console.is_terminal and time.monotonic() - self.shown > LOG_SECONDS):
            announce(title, note)
            self.shown = time.monotonic()
        if losses := entry.get("validation_loss"):
            announce(title, "validation loss " + ", ".join(f"{loss:.3f} {group}" for group, loss in losses.items()))

    def sync(self) -> None:
        """A checkpoint names a length of the log, which must outlast a power cut as it does."""
        os.fsync(self.file.fileno())


def scalars(entry: dict[str, Any]) -> dict[str, float]:
    """Under the names that post-training's have."""
    names = {"gradient_norm": "train/grad_norm", "mean_validation_loss": "eval/loss"}
    names |= {"needle_accuracy": "eval/needle_accuracy"}
    flat = {name: value for name, value in entry.items() if isinstance(value, int | float) and name != "step"}
    groups = {f"eval/loss/{group}": loss for group, loss in entry.get("validation_loss", {}).items()}
    return {names.get(name, f"train/{name}"): value for name, value in flat.items()} | groups


@contextmanager
def keeping_journal(draft: Path, place: Place, steps: int, hardware: Hardware) -> Iterator[Journal | None]:
    """The first rank keeps it. What was logged after the checkpoint is dropped, since those steps are taken again."""
    if hardware.rank:
        yield None
        return
    with (draft / LOG).open("ab", buffering=0) as file, tracking(hardware.report_to, draft, place.step + 1) as track:
        file.truncate(min(place.log_bytes, file.tell()))
        yield Journal(file, track, place, steps, peak_flops(hardware))
