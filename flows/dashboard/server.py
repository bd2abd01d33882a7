"""Prefect's server: a child process that ends when its parent does, however that ends."""

import gc
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ...core.errors import UserError, plain_errors
from .database import UNFINISHED, create_database
from .guard import Guard, is_loopback
from .home import prefect_home
from .retrying import Retrying

PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"
USUAL_PORT = 4200
PRIVACY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
RECORDING = {
    # A request that meets one of these services' writes in SQLite must start again, so they write seldom.
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    # Whole seconds: Prefect rounds this down, and at 0 it spins.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
FOR_ONE_RUN = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
}
FOR_PEOPLE = {
    "PREFECT_SERVER_UI_API_URL": "/api",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    # After a long stop, this many runs are late at most.
    "PREFECT_SERVER_SERVICES_SCHEDULER_MAX_RUNS": "3",
}


@contextmanager
def prefect_server(workspace: Path, dashboard: tuple[str, int] | None = None) -> Iterator[Callable[[], str]]:
    """Yield a function that waits for the API's address. With a host and a port, there are also a UI and schedules.

    Enter this before importing Prefect, which reads its settings then.
    """
    # Prefect would otherwise start a server of its own for any thread that has lost the address.
    os.environ.update(PRIVACY, PREFECT_SERVER_EPHEMERAL_ENABLED="false")
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    (home := prefect_home(workspace)).mkdir(parents=True, exist_ok=True)
    with (
        settings(PREFECT_HOME=str(home), PREFECT_API_AUTH_STRING=os.environ.get(PASSWORD)),
        plain_errors(workspace, home),
    ):
        if url := os.environ.get("PREFECT_API_URL"):
            yield lambda: url
            return
        if dashboard and not (is_loopback(dashboard[0]) or os.environ.get(PASSWORD)):
            raise UserError(
                f"Whoever reaches the dashboard can run programs as you, so {dashboard[0]} needs a password. "
                f"Set {PASSWORD}=user:password."
            )
        own = FOR_PEOPLE | {"PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui")} if dashboard else FOR_ONE_RUN
        with (home / "server.log").open("ab") as log:
            # -P keeps the working folder, which may have a `models.py` or a `core`, off the import path.
            command = [sys.executable, "-P", "-m", __name__, *map(str, dashboard or ())]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            child = subprocess.Popen(command, env=os.environ | RECORDING | own, start_new_session=True, **pipes)  # type: ignore[call-overload]

        def address() -> str:
            if not (answer := child.stdout.readline().decode().strip()).startswith("http://"):
                raise UserError(answer or f"Prefect's server did not start. {home / 'server.log'} says why.")
            return answer

        # Leaving closes the child's stdin, and waits for it.
        with child:
            yield address


@contextmanager
def settings(**values: str | None) -> Iterator[None]:
    """Those that the user has not set."""
    added = {name: value for name, value in values.items() if value and not os.environ.get(name)}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def listen(host: str, ports: list[int]) -> socket.socket:
    """On the first port that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports[:-1]:
        with suppress(OSError):
            return socket.create_server((host, port), family=family)
    return socket.create_server((host, ports[-1]), family=family)


def serve(host: str = "127.0.0.1", port: str | None = None) -> None:
    """With no port it serves one run, and with 0 it looks for one."""
    answer, sys.stdout = sys.stdout, sys.stderr
    try:
        listener = listen(host, [0] if port is None else [int(port)] if int(port) else [USUAL_PORT, 0])
    except (OSError, OverflowError) as error:
        return print(f"The dashboard cannot listen on {host}, port {port}: {error}", file=answer)
    # asyncio sets this only on sockets that it has made. Without it an answer's body waits 40 ms for its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    gc.disable()  # What is loaded now stays, and the collector would go through it again and again.
    import uvicorn
    from prefect.server.api.server import create_app

    home = Path(os.environ["PREFECT_HOME"])
    reached_at = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)

    class Server(uvicorn.Server):
        def handle_exit(self, *_: object) -> None:
            """systemd and Slurm signal every process at once, and the parent needs us while it stops."""

        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            with FileLock(home / "server.lock"):
                await create_database(home)
                await super().startup(sockets)
            gc.freeze()
            gc.enable()
            if self.started:
                print(f"http://{reached_at}:{listener.getsockname()[1]}/api", file=answer, flush=True)

    app = Guard(Retrying(create_app(ephemeral=port is None, final=True)), bool(os.environ.get(PASSWORD)))
    server = Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True
        threading.Event().wait(0 if (home / UNFINISHED).exists() else 10)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    server.run([listener])
    os._exit(0)  # Tearing down Prefect's modules takes longer than all else in stopping.


if __name__ == "__main__":
    serve(*sys.argv[1:])
