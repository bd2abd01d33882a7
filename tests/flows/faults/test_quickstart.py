"""The real quickstart: once unbroken, with its network watched, and once killed thirty times."""

import json
import random
import time
from contextlib import suppress
from typing import NamedTuple

import psutil
import pytest

pytestmark = pytest.mark.slow

NAME = "quickstart"
RUN = ["run", NAME, "--workers", "2"]
IN_CORPUS, TO_WORKERS, AT_START, IN_TRAINING = 3, 10, 2, 15


class Moment(NamedTuple):
    """So many seconds into a step. Counted from the command's start, most kills would strike its imports."""

    step: int
    seconds: float
    worker: bool = False


@pytest.fixture(scope="module")
def unbroken(new_place):
    (place := new_place()).watch_network()
    place.run(*RUN)
    return place


def test_the_quickstart_opens_no_connection_beyond_loopback(unbroken):
    assert {"127.0.0.1"} <= unbroken.addresses() <= {"127.0.0.1", "::1"}


def steps_of(place, after=""):
    """Those that the latest run has begun."""
    records = [path for path in sorted(place.workspace.glob("runs/[0-9]*.json")) if path.name > after]
    return json.loads(records[-1].read_bytes())["steps"] if records else []


def random_moments(unbroken, chance):
    folders = [unbroken.workspace / "artifacts" / step["stage"] / step["key"] for step in steps_of(unbroken)]
    timings = [json.loads((folder / "manifest.json").read_bytes())["timing"] for folder in folders]
    spread = [number for number, timing in enumerate(timings) if "worker_seconds" in timing]
    later = range(spread[-1] + 1, len(timings))
    steps = [(number, True) for number in chance.choices(spread[:-1], k=TO_WORKERS)]
    steps += [(number, False) for number in chance.choices(spread, k=IN_CORPUS)]
    steps += [(n, False) for n in chance.choices(later, [timings[n]["seconds"] for n in later], k=IN_TRAINING)]
    moments = [Moment(number, chance.uniform(0, timings[number]["seconds"]), worker) for number, worker in steps]
    return sorted([*moments, *(Moment(-1, chance.uniform(1, 10)) for _ in range(AT_START))])


def workers_of(driver):
    """They are forks of one of its children."""
    servers = [child for child in psutil.Process(driver.pid).children() if "forkserver" in " ".join(child.cmdline())]
    return [worker for server in servers for worker in server.children()]


def await_moment(place, driver, moment, earlier_runs):
    """If its step is quicker than it was in the unbroken run, the moment comes with the next step."""
    deadline = None
    while (begun := len(steps_of(place, earlier_runs))) <= moment.step + 1:
        assert driver.poll() is None, driver.communicate()[1]
        if begun > moment.step and time.monotonic() > (deadline := deadline or time.monotonic() + moment.seconds):
            return
        time.sleep(0.03)


def await_busy_worker(place, driver, earlier_runs):
    while all(step["stage"] != "mix" for step in steps_of(place, earlier_runs)):
        assert driver.poll() is None, driver.communicate()[1]
        with suppress(FileNotFoundError):
            if any(place.workspace.glob("artifacts/*/*.draft/.scratch/jobs/*/begun/[0-9]*")):
                return
        time.sleep(0.005)


def test_thirty_kills_end_in_the_unbroken_runs_result_and_leave_no_process(unbroken, new_place):
    print("The seed is", seed := random.randrange(10**6))
    place, chance, driver, victims = new_place(), random.Random(seed), None, []
    run = [*RUN, "--set", "engine.checkpoint_seconds=1"]
    for moment in random_moments(unbroken, chance):
        if not driver:
            earlier_runs = max((path.name for path in place.workspace.glob("runs/[0-9]*.json")), default="")
            driver = place.start(*run)
        await_moment(place, driver, moment, earlier_runs)
        if moment.worker:
            await_busy_worker(place, driver, earlier_runs)
        begun = steps_of(place, earlier_runs)
        if moment.worker and (workers := workers_of(driver)):
            (victim := chance.choice(workers)).kill()
            psutil.wait_procs([victim])
            victims.append("worker")
        else:
            assert driver.poll() is None, driver.communicate()[1]
            driver.kill()
            errors, driver = driver.communicate()[1], None
            assert not place.left_behind() and "is damaged" not in errors
            victims.append("driver")
        print(f"{len(victims)}: the {victims[-1]}, in {begun[-1]['title'] if begun else 'the start'}", flush=True)
        if victims.count("driver") == 10 and not driver:
            place.workspace = place.workspace.rename(place.folder / "moved")
            run += ["--workspace", "moved"]
    place.run(*run)
    assert len(victims) == 30 and victims.count("worker") >= 5 and not place.left_behind()
    assert place.results(NAME) == unbroken.results(NAME) and "model/model.safetensors" in place.results(NAME)
