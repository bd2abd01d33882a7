"""The `herder` command."""

import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..core.errors import UserError, plain_errors
from ..core.signals import Terminated, unwinding_on_termination
from .parser import build_parser

SYSTEM_FAULTS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST)


def skip_teardown() -> None:
    """Collecting torch's objects at the exit takes a second. Triton would then list its own as leaks."""
    gc.freeze()
    if "triton" in sys.modules:
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A pipe on Windows, or an ASCII locale, has no arrows.
    parser = build_parser()
    options = parser.parse_args(arguments)
    if options.version:
        from importlib.metadata import version

        print(f"herder {version('herder')}")
        return 0
    if not options.command:
        parser.print_help()
        return 2
    # The libraries make a million objects as they load, and the collector would go through them again and again.
    gc.set_threshold(100_000)
    if arguments is None:  # The process is ours, and not that of a program which calls this.
        atexit.register(skip_teardown)
    try:
        with unwinding_on_termination(), plain_errors():
            getattr(import_module(f".{options.module}", __package__), f"{options.command}_command")(options)
    except UserError as error:
        print(f"herder: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        if error.errno not in SYSTEM_FAULTS:
            raise
        print(f"herder: {error}. Finished work is kept.", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print("herder: stopped. The same command goes on from here.", file=sys.stderr)
        return stop.status if isinstance(stop, Terminated) else 130
    return 0
