"""The embedded Prefect server: a child process on loopback that ends when its parent does, however that ends."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from ..core.errors import UserError

PRIVACY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
SERVER = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    # A request that meets one of these services' writes in SQLite is retried 2 s later, so they write seldom.
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    # Whole seconds: Prefect rounds this down, and at 0 it spins.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


@contextmanager
def prefect_server(root: Path) -> Iterator[Callable[[], str]]:
    """Yield a function that waits for the API's address.

    Enter this before importing Prefect, which reads its settings then.
    """
    os.environ.update(PRIVACY)
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    home = Path(os.environ.get("PREFECT_HOME") or root / "prefect").expanduser()
    home.mkdir(parents=True, exist_ok=True)
    with setting("PREFECT_HOME", str(home)):
        if url := os.environ.get("PREFECT_API_URL"):
            yield lambda: url
            return
        with (home / "server.log").open("ab") as log:
            # -P keeps the working folder, which may have a `models.py` or a `core`, off the import path.
            command = [sys.executable, "-P", "-m", __name__]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            child = subprocess.Popen(command, env=os.environ | SERVER, start_new_session=True, **pipes)  # type: ignore[call-overload]

        def address() -> str:
            if not (url := child.stdout.readline().decode().strip()):
                raise UserError(f"Prefect's server did not start. {home / 'server.log'} says why.")
            return url

        # Leaving closes the child's stdin, and waits for it.
        with child:
            yield address


@contextmanager
def setting(name: str, value: str) -> Iterator[None]:
    was_set = name in os.environ
    os.environ.setdefault(name, value)
    try:
        yield
    finally:
        if not was_set:
            del os.environ[name]


def serve() -> None:
    answer, sys.stdout = sys.stdout, sys.stderr
    import uvicorn
    from prefect.server.api.server import create_app

    home = Path(os.environ["PREFECT_HOME"])
    starting, unfinished = FileLock(home / "server.lock"), home / "creating"
    listener = socket.create_server(("127.0.0.1", 0))

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            with starting:
                # A database that was cut off while its tables were being made has no history, and cannot be migrated.
                for path in home.glob("prefect.db*") if unfinished.exists() else []:
                    path.unlink()
                if not (home / "prefect.db").exists():
                    unfinished.touch()
                await super().startup(sockets)
                if self.started:
                    unfinished.unlink(missing_ok=True)
                    print(f"http://127.0.0.1:{listener.getsockname()[1]}/api", file=answer, flush=True)

    config = uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", timeout_graceful_shutdown=2)
    server = Server(config)

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True
        threading.Event().wait(0 if unfinished.exists() else 10)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    server.run([listener])
    os._exit(0)  # Tearing down Prefect's modules takes longer than all else in stopping.


if __name__ == "__main__":
    serve()
