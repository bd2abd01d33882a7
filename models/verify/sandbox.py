"""Run untrusted Python inside bubblewrap: one process, no network, and none of the user's files or variables."""

import json
import os
import platform
import secrets
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...core.errors import UserError
from ...core.recipe.evaluation import Sandbox
from .seccomp import MACHINES, one_process

SYSTEM = ("/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo", "/lib", "/lib64", "/etc/ld.so.cache")
VARIABLES = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "HOME": "/tmp", "OMP_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
SHOWN_BYTES = 2000
HOW = (
    "It takes Linux, with user namespaces and bubblewrap 0.7 or later: `apt install bubblewrap`, "
    "`dnf install bubblewrap` or `conda install -c conda-forge bubblewrap`. "
    "In a container, or on Ubuntu 24.04, namespaces may have to be allowed: see docs/verifiers.md."
)


class Result(NamedTuple):
    passed: bool
    output: str
    """Of a failure: the end of what was printed, with the traceback or the limit that was met."""


@cache
def require_sandbox() -> None:
    if not (shutil.which("bwrap") and platform.machine() in MACHINES):
        raise UserError(f"Generated code runs only in a sandbox, and this machine has none. {HOW}")
    if not (trial := confine({}, "", Sandbox())).passed:
        raise UserError(f"Generated code runs only in a sandbox, which did not start ({trial.output[-300:]}). {HOW}")


def run_program(parts: dict[str, str], tests: str, limits: Sandbox) -> Result:
    """Run the parts and then the tests, in one namespace. It passes only if the tests come to their end."""
    require_sandbox()
    return confine(parts, tests, limits)


def on_all_cores[Item, Outcome](run: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """No more at once than a container or a job's allocation has cores, or programs would run out of time."""
    from dask.system import CPU_COUNT

    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return list(pool.map(run, items))


def command(limits: Sandbox, libraries: list[str], rules: int) -> list[str]:
    python = os.path.realpath(sys.executable)
    own = [os.path.realpath(Path(sys.base_prefix, name)) for name in ("lib", "lib64")]
    words = ["bwrap", "--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534", "--cap-drop", "ALL"]
    words += ["--die-with-parent", "--new-session", "--seccomp", str(rules), "--hostname", "sandbox"]
    words += ["--dev", "/dev", "--remount-ro", "/dev", "--size", str(limits.output_megabytes << 20), "--tmpfs", "/tmp"]
    for path in dict.fromkeys([*SYSTEM, *own, python, *libraries]):
        words += ["--ro-bind-try", path, path]
    harness = Path(__file__).with_name("harness.py").read_text("utf-8")
    return [*words, "--remount-ro", "/", "--chdir", "/tmp", python, "-S", "-P", "-B", "-u", "-c", harness]


def confine(parts: dict[str, str], tests: str, limits: Sandbox) -> Result:
    libraries = [os.path.realpath(sysconfig.get_path(name)) for name in ("purelib", "platlib")]
    # A status of 0 proves nothing, since the program can exit. It cannot guess this.
    proof = secrets.token_hex(16)
    job = {"parts": parts, "tests": tests, "limits": limits.model_dump(), "libraries": libraries, "proof": proof}
    with ExitStack() as stack:
        rules, output = (stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(2))
        rules.write(one_process(platform.machine()))
        rules.seek(0)
        try:
            status = subprocess.run(
                command(limits, libraries, rules.fileno()),
                executable=shutil.which("bwrap"),
                input=json.dumps(job).encode(),
                stdout=output,
                stderr=output,
                env=VARIABLES,
                pass_fds=[rules.fileno()],
                timeout=2 * limits.seconds,
            ).returncode
        except subprocess.TimeoutExpired:
            status = 128 + signal.SIGXCPU
        size = output.seek(0, os.SEEK_END)
        output.seek(max(0, size - SHOWN_BYTES))
        printed = output.read(SHOWN_BYTES).decode(errors="replace")
    if status == 0 and printed.endswith(proof):
        return Result(True, "")
    if size >= limits.output_megabytes << 20:
        cause = f"The program printed more than {limits.output_megabytes} MB."
    elif status == 128 + signal.SIGXCPU:
        cause = f"The program did not finish within {limits.seconds} seconds."
    else:
        cause = "" if status == 1 and printed else f"The program ended, with status {status}, before the tests had."
    return Result(False, f"{printed.rstrip()}\n{cause}".strip())
