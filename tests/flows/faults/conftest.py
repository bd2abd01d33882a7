import os
import re
import shutil
import subprocess
import sysconfig
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

HERDER = str(Path(sysconfig.get_path("scripts"), "herder"))
# A network with nothing in it but loopback, and a record of every address that any process names there.
OFFLINE = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
TRACED = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect,bind", "-o"]


def works(*command):
    return shutil.which(command[0]) and subprocess.run([*command, "true"], capture_output=True).returncode == 0


class Place:
    """A folder in which commands are run as programs."""

    def __init__(self, folder):
        self.folder, self.workspace, self.prefix = folder, folder / "herder-workspace", []
        # A proxy on loopback would hide where a request goes.
        others = re.compile("^PREFECT|^HF_|_proxy$", re.I)
        self.environment = {name: value for name, value in os.environ.items() if not others.search(name)}

    def start(self, *arguments):
        command = [*self.prefix, HERDER, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL, "encoding": "utf-8"}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes)

    def run(self, *arguments, status=0):
        process = self.start(*arguments)
        out, errors = process.communicate()
        assert process.returncode == status and "Traceback" not in errors, errors
        return out, errors

    def await_file(self, process, pattern, under=None):
        while not any((under or self.workspace).glob(pattern)):
            assert process.poll() is None, f"{pattern} never appeared: {process.communicate()[1]}"
            time.sleep(0.02)

    def processes(self):
        """By their working folder, which finds those too whose parent has gone."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if Path(process.cwd()) == self.folder and process.pid != os.getpid():
                    found.append(process)
        return found

    def left_behind(self, seconds=15):
        deadline = time.monotonic() + seconds
        while (alive := self.processes()) and time.monotonic() < deadline:
            time.sleep(0.1)
        return [process.cmdline() for process in alive]

    def results(self, name, workspace=None):
        folder = (workspace or self.workspace) / "results" / name
        paths = (path for path in folder.rglob("*") if path.is_file() and ".herder" not in path.parts)
        return {str(path.relative_to(folder)): path.read_bytes() for path in paths}

    def watch_network(self):
        if works(*OFFLINE, *TRACED, os.devnull):
            self.prefix = [*OFFLINE, *TRACED, str(self.folder / "network.trace")]

    def addresses(self):
        """Those that any process has bound or connected to. A name server counts even on loopback."""
        if not self.prefix:
            pytest.skip("needs bubblewrap and strace")
        trace = (self.folder / "network.trace").read_text()
        found = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]*)"', trace))
        return found | ({"a name server"} if "htons(53)" in trace else set())


@pytest.fixture(scope="session")
def new_place(tmp_path_factory):
    places = []

    def make():
        places.append(Place(tmp_path_factory.mktemp("place").resolve()))
        return places[-1]

    yield make
    for process in (process for place in places for process in place.processes()):
        with suppress(psutil.Error):
            process.kill()


@pytest.fixture
def small_disk():
    """Give a place's commands a real disk of 64 MB at `disk`. Return a name by which the test reaches it too."""
    holders = []

    def mount(place):
        private = ["unshare", "--user", "--map-root-user", "--mount"]
        (place.folder / "disk").mkdir()
        mounting = f"mount -t tmpfs -o size=64m small {place.folder / 'disk'}"
        if not works(*private, "sh", "-c", mounting):
            pytest.skip("needs to mount a tmpfs in a user namespace")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holders.append(holder := subprocess.Popen([*private, "sh", "-c", f"{mounting}; echo; read _"], **pipes))
        holder.stdout.readline()
        joining = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        place.prefix = [*joining, "env", f"--chdir={place.folder}"]
        return Path(f"/proc/{holder.pid}/root{place.folder}/disk")

    yield mount
    for holder in holders:
        holder.communicate()
