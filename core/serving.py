"""A model server that lives as long as a `with` block."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import requests

from .client import Client
from .errors import UserError
from .recipe.endpoint import Endpoint
from .signals import unwinding_on_termination

HOST = "127.0.0.1"
GRACE_SECONDS = 10
# Its input ends when this process does, even by `kill -9`.
WARDEN = "import os, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), 9)"


@contextmanager
def connect(endpoint: Endpoint, model: str) -> Iterator[Client]:
    """A client of the endpoint's server, which is started first if the endpoint is a command."""
    if endpoint.url:
        yield Client(endpoint.url, model, endpoint)
    else:
        with serve(endpoint.command, model, endpoint.timeout) as url:
            yield Client(url, model, endpoint)


@contextmanager
def serve(command: Sequence[str], model: str, timeout: float = 600) -> Iterator[str]:
    """Run the command with its `{model}`, `{host}` and `{port}` filled in, and yield the base URL once it answers."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    values = {"model": model, "host": HOST, "port": str(port)}
    words = [re.sub(r"\{(model|host|port)\}", lambda match: values[match[1]], word) for word in command]
    url = f"http://{HOST}:{port}/v1"
    with tempfile.TemporaryFile() as log, unwinding_on_termination():
        try:
            server = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        except OSError as error:
            raise UserError(f"The server {words[0]} could not be started: {error.strerror}.") from None
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "start_new_session": True}
        warden = subprocess.Popen([sys.executable, "-I", "-S", "-c", WARDEN, str(server.pid)], **pipes)
        try:
            if fault := wait_until_ready(server, url, timeout):
                log.seek(max(0, os.fstat(log.fileno()).st_size - 2000))
                raise UserError(
                    f"The server {words[0]} {fault}. Its last words:\n{log.read().decode(errors='replace')}"
                )
            yield url
        finally:
            stop(server)
            warden.kill()
            warden.communicate()


def wait_until_ready(server: subprocess.Popen, url: str, timeout: float) -> str | None:
    """What went wrong, if anything did. Servers answer 503 while they load their model."""
    deadline = time.monotonic() + timeout
    with requests.Session() as session:
        session.trust_env = False
        while server.poll() is None:
            with suppress(requests.RequestException):
                if session.get(f"{url}/models", timeout=5).status_code != 503:
                    return None
            if time.monotonic() > deadline:
                return f"did not answer at {url} within {timeout:g} seconds"
            time.sleep(0.1)
    return f"ended with status {server.returncode} before it answered"


def stop(server: subprocess.Popen) -> None:
    """The whole group goes, since a server's workers hold the GPU's memory after it has gone."""
    if os.name == "nt":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(server.pid)], capture_output=True, check=False)
        return
    for sent in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(server.pid, sent)
        with suppress(subprocess.TimeoutExpired):
            server.wait(GRACE_SECONDS)
