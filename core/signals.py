"""SIGTERM and SIGHUP end a command as Ctrl-C does."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}")
        self.status = 128 + number


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """By default these signals end Python on the spot. One that is ignored, as under `nohup`, stays so."""

    def leave(number: int, _: object) -> None:
        raise Terminated(number)

    ending = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    in_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in ending if in_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
