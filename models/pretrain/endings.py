"""The ways in which a stage ends early."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...core.artifacts import Draft
from ...core.errors import UserError
from ..parallel.launchers import Together

TERMINATED = 128 + signal.SIGTERM


class Refused(UserError, Together):
    pass


class Diverged(Refused):
    """Whoever set the rate knows best what to advise."""

    def __init__(self, cause: str = "", advice: str = "") -> None:
        super().__init__(cause, advice)
        self.cause, self.advice = cause, advice

    def __str__(self) -> str:
        return f"Pretraining diverged. {self.cause}. {self.advice}"


class Stopped(SystemExit, Together):
    def __str__(self) -> str:
        return "stopped by SIGTERM"


def gate_outcome(gate: dict[str, Any], required: bool = False) -> str:
    if gate["passed"]:
        return f"The gate at {gate['length']:,} tokens passed after {gate['steps']:,} step(s)."
    told = f"The gate at {gate['length']:,} tokens failed within its budget: {'; '.join(gate['faults'])}."
    advice = " Raise pretrain.long_context.tokens, or go on from here with pretrain.long_context.gate.required=false."
    return told + advice if required else told


def stop_mark(draft: Draft) -> Path:
    return draft.scratch / "stop"


@contextmanager
def noting_sigterm(draft: Draft) -> Iterator[None]:
    """As a file, so that the ranks hear of it whichever process gets the signal."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.signal(signal.SIGTERM, lambda *_: stop_mark(draft).touch())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)
