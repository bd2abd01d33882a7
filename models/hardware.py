"""Which devices do the work, at what precision, and how much of it at a time."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from ..core.devices import device_among
from ..core.errors import UserError
from ..core.recipe.parallel import Parallel
from ..core.recipe.schema import Engine

# A smaller model is done sooner than its ranks have started.
WORTH_SPREADING_BYTES = 100 << 20
USABLE = 0.88
"""The share of a GPU's memory that is left by CUDA, NCCL and fragmentation."""
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# NVIDIA's on a host, in a container and on a Jetson, then WSL's and AMD's.
GPU_DRIVERS = ("/proc/driver/nvidia", "/dev/nvidiactl", "/dev/nvgpu", "/dev/dxg", "/dev/kfd")


@dataclass(frozen=True)
class Hardware:
    """The engine's settings, made definite, as one rank sees them."""

    device: str
    precision: str
    micro_batch_tokens: int | None
    checkpoint_seconds: float
    ranks: int | None = 1
    """None, until `spread` knows the model, stands for all GPUs."""
    sharding: str = "auto"
    activation_checkpointing: bool | None = None
    cache_gigabytes: float | None = None
    report_to: Sequence[str] = ()
    parallel: Parallel = field(default_factory=Parallel)
    compile: bool | None = None
    keep_checkpoints: int = 2
    device_gigabytes: float | None = None
    peak_teraflops: float | None = None
    rank: int = 0
    thrift: int = 1
    """What the sizes of passes and caches are divided by. It doubles each time that memory runs out."""

    @property
    def size(self) -> int:
        return self.ranks or 1

    @property
    def capacity(self) -> int:
        """Bytes for one rank. It is not what happens to be free, so a resumed run cuts its batches the same way."""
        if self.device_gigabytes:
            return int(self.device_gigabytes * 1e9)
        import psutil
        import torch

        if self.device == "cuda":
            return int(USABLE * torch.cuda.get_device_properties(0).total_memory)
        limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
        total = min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 1 << 62)
        return int(0.6 * total) // self.size

    @property
    def dtype(self) -> Any:
        import torch

        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    def autocast(self) -> AbstractContextManager[Any]:
        import torch

        return torch.autocast(self.device, torch.bfloat16, enabled=self.precision == "bf16")


def may_have_gpu() -> bool:
    """Importing torch takes seconds, which a plan or a cached command need not spend on a Linux with no driver."""
    return sys.platform != "linux" or any(map(os.path.exists, GPU_DRIVERS)) or bool(shutil.which("nvidia-smi"))


def choose_device(wanted: str) -> str:
    if wanted == "cpu" or (wanted == "auto" and not may_have_gpu()):
        return "cpu"
    import torch

    present = [name for name, backend in (("cuda", torch.cuda), ("mps", torch.backends.mps)) if backend.is_available()]
    return device_among(wanted, present)


def count_gpus(device: str) -> int:
    if device != "cuda":
        return 0
    import torch

    return torch.cuda.device_count()


def usual_precision(device: str) -> str:
    if device != "cuda":
        return "fp32"
    import torch

    return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"


def choose_hardware(engine: Engine) -> Hardware:
    device = choose_device(engine.device)
    if engine.ranks and device != "cpu" and engine.ranks > (most := count_gpus(device) or 1):
        raise UserError(f"engine.ranks is {engine.ranks}, but this machine has {most} {device} device(s).")
    return hardware_of(engine, device, usual_precision(device) if engine.precision == "auto" else engine.precision)


def hardware_of(engine: Engine, device: str, precision: str) -> Hardware:
    given = {own.name: getattr(engine, own.name) for own in fields(Hardware) if hasattr(engine, own.name)}
    return replace(Hardware(**given), device=device, precision=precision)
