"""One `herder serve` is started, and the tests follow it in order."""

import asyncio
import json
import os
import signal
import socket
import sqlite3
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import psutil
import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from herder.flows.dashboard import home
from herder.flows.dashboard.retrying import Retrying
from herder.flows.history import read_runs

WEEKLY = """
engine: {workers: 1}
corpus: {inputs: crawl, heuristics: null, quality: null, dedup: null, redaction: null, filters: "own.py:look"}
tokenizer: {vocabulary: 300, special_tokens: 16}
schedule: {cron: "0 3 * * MON", timezone: europe/berlin}
notify: custom-webhook/team
"""
FOLLOWER = """
follow: {corpus: herder-workspace/published/weekly}
pretrain: {initial: {tokens: 1B}}
notify: custom-webhook/team
"""
FILTER = """
import logging, os, subprocess

def look(id):
    if id == "second-0":
        logging.warning("<b>saw</b> %s", id)
    if os.path.exists("hold"):
        subprocess.run(["sh", "-c", "echo $$ > held; exec sleep 300"])
    return True
"""
PASSWORD = ("herder", "a long password")
PATIENCE = 120


def eventually(find, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


@pytest.fixture(scope="module")
def webhook():
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/", bodies=bodies)
        server.shutdown()


@pytest.fixture(scope="module")
def served(tmp_path_factory, make_project, write_pages, webhook):
    project = make_project(tmp_path_factory.mktemp("served"))
    for name, text in {"weekly.yaml": WEEKLY, "base.yaml": FOLLOWER, "own.py": FILTER}.items():
        (project.folder / name).write_text(text)
    write_pages(project.folder / "crawl/first.jsonl")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    process = project.start("serve", "weekly.yaml", "base.yaml", "--port", port, "--json")
    threading.Thread(target=lambda: print(*process.stderr, sep=""), daemon=True).start()
    try:
        url = json.loads(process.stdout.readline())["dashboard"]
        api = httpx.Client(base_url=f"{url}/api", timeout=60)
        kind = api.get("/block_types/slug/custom-webhook").json()["id"]
        [schema, *_] = api.post(
            "/block_schemas/filter", json={"block_schemas": {"block_type_id": {"any_": [kind]}}}
        ).json()
        data = {"name": "team", "url": webhook.url, "json_data": {"subject": "{{subject}}", "body": "{{body}}"}}
        block = {"name": "team", "data": data, "block_type_id": kind, "block_schema_id": schema["id"]}
        api.post("/block_documents/", json=block).raise_for_status()

        def runs(state, **more):
            wanted = {"state": {"name": {"any_": [state]}}, **more}
            return api.post("/flow_runs/filter", json={"flow_runs": wanted}).json()

        deployment = api.get("/deployments/name/recipe/weekly").json()
        yield SimpleNamespace(project=project, process=process, url=url, api=api, runs=runs, deployment=deployment)
    finally:
        process.kill()
        process.wait()


def test_a_recipe_is_deployed_on_its_schedule_in_its_time_zone(served):
    [run, *_] = eventually(lambda: served.runs("Scheduled", name={"like_": "weekly · Mon"}))
    assert run["name"].endswith("03:00") and run["expected_start_time"][11:16] in ("01:00", "02:00")


def test_with_the_servers_address_plain_cron_publishes_there(served, tmp_path):
    profile = tmp_path / "profiles.toml"
    profile.write_text(before := 'active = "mine"\n[profiles.mine]\nPREFECT_API_URL = "http://127.0.0.1:1/api"\n')
    variables = {"PREFECT_API_URL": f"{served.url}/api", "PREFECT_HOME": str(tmp_path)}
    out, errors = served.project.start("run", "weekly.yaml", "--set", "engine.workers=null", **variables).communicate()
    assert "Published v0001." in out, errors
    assert served.runs("Completed", name={"any_": ["weekly"]})
    assert profile.read_text() == before and not (tmp_path / "prefect.db").exists()


def test_a_published_corpus_starts_training_and_its_failure_is_sent_to_the_block(served, webhook):
    [told] = eventually(lambda: webhook.bodies)
    assert told["subject"] == "herder: base failed" and "epochs" in told["body"]
    assert served.runs("Failed", name={"any_": ["base"]})


def test_a_run_that_needed_no_server_is_shown_with_its_cached_steps(served):
    assert "Nothing is new" in served.project.run("run", "weekly.yaml")[0]
    [run] = eventually(lambda: served.runs("Cached", name={"like_": "weekly · "}))
    titles = [step["title"] for step in read_runs(served.project.workspace)[-1]["steps"]]

    def steps():
        found = served.api.post("/task_runs/filter", json={"flow_runs": {"id": {"any_": [run["id"]]}}}).json()
        return sorted((step["name"], step["state_name"]) for step in found)

    assert "corpus · extraction" in titles
    eventually(lambda: steps() == sorted((title, "Cached") for title in titles))


def test_a_browser_watches_a_scheduled_build_pick_up_a_new_file_and_complete(served, page, write_pages):
    write_pages(served.project.folder / "crawl/second.jsonl", 7)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    soon = time.gmtime(time.time() + 12)
    schedule = {"schedule": {"cron": f"{soon.tm_min} {soon.tm_hour} * * * {soon.tm_sec}", "timezone": "UTC"}}
    deployment = f"/deployments/{served.deployment['id']}"
    served.api.post(f"{deployment}/schedules", json=[schedule]).raise_for_status()
    served.api.post(f"{deployment}/schedule", json={"min_runs": 1, "max_runs": 1}).raise_for_status()
    [run] = served.api.post(
        "/flow_runs/filter",
        json={"flow_runs": {"tags": {"all_": ["auto-scheduled"]}}, "sort": "EXPECTED_START_TIME_ASC", "limit": 1},
    ).json()

    page.goto(f"{served.url}/v2/runs/flow-run/{run['id']}")
    expect(page.get_by_text("Published", exact=True).first).to_be_visible(timeout=PATIENCE * 1000)
    assert os.readlink(served.project.workspace / "published/weekly/latest") == "v0002"
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("weekly-change").click()
    expect(page.get_by_role("cell", name="added: second.jsonl")).to_be_visible(timeout=30_000)
    expect(page.get_by_role("cell", name="7 added, 0 removed")).to_be_visible()
    assert all(url.startswith((served.url, "data:", "blob:")) for url in asked)

    logs = served.api.post("/logs/filter", json={"logs": {"flow_run_id": {"any_": [run["id"]]}}}).json()
    assert any(line["message"].startswith("worker ") and "<b>saw</b> second-0" in line["message"] for line in logs)
    steps = served.api.post("/task_runs/filter", json={"task_runs": {"name": {"any_": ["corpus · tokenizer"]}}}).json()
    assert Counter(step["state_name"] for step in steps) == {"Completed": 1, "Cached": 2}


@pytest.fixture
def hold(served, write_pages, request):
    """Add a file, and start a run that hangs in a worker's own child. Return the driver and all under it."""
    folder = served.project.folder
    write_pages(folder / f"crawl/{request.node.name[-30:].strip(']').replace('[', '-')}.jsonl", 3)
    (folder / "hold").touch()

    def processes(parent):
        held = psutil.Process(int(eventually(lambda: (folder / "held").exists() and (folder / "held").read_text())))
        driver = next(own for own in held.parents() if own.ppid() == parent)
        return [driver, *driver.children(recursive=True)]

    yield processes
    for name in ("hold", "held"):
        (folder / name).unlink(missing_ok=True)


def survivors(processes, seconds):
    return [own for own in psutil.wait_procs(processes, timeout=seconds)[1] if own.status() != psutil.STATUS_ZOMBIE]


def start(served, *settings):
    parameters = {"parameters": {"settings": list(settings)}}
    return served.api.post(f"/deployments/{served.deployment['id']}/create_flow_run", json=parameters).json()


def cancel(served, run):
    served.api.post(f"/flow_runs/{run['id']}/set_state", json={"state": {"type": "CANCELLING"}}).raise_for_status()


def states_of(served, run):
    """Of all the flow runs and steps that belong with this one."""
    tags = {"tags": {"all_": served.api.get(f"/flow_runs/{run['id']}").json()["tags"]}}
    found = [
        own
        for kind in ("flow", "task")
        for own in served.api.post(f"/{kind}_runs/filter", json={f"{kind}_runs": tags}).json()
    ]
    return {own["state_name"] for own in found}


def test_cancel_stops_every_child_within_ten_seconds_and_the_run_resumes(served, page, hold):
    run, processes = start(served, "publish.to=elsewhere"), hold(served.process.pid)

    def progress():
        found = served.api.post("/artifacts/filter", json={"artifacts": {"flow_run_id": {"any_": [run["id"]]}}}).json()
        return [own for own in found if own["type"] == "progress" and "filters" in own["description"]]

    assert 0 < eventually(progress)[0]["data"] < 100
    page.goto(f"{served.url}/v2/runs/flow-run/{run['id']}")
    page.get_by_role("button", name="Open menu").click()
    page.get_by_role("menuitem", name="Cancel").click()
    page.get_by_role("button", name="Cancel Flow Run").click()
    assert len(processes) > 3 and not survivors(processes, 10)
    page.goto("about:blank")
    eventually(lambda: states_of(served, run) == {"Completed", "Cancelled"}, 20)

    (served.project.folder / "hold").unlink()
    time.sleep(4)  # Prefect's runner looks every 3 s whether the process has ended, and then sets Cancelled once more.
    retry = {"state": {"type": "SCHEDULED", "name": "AwaitingRetry"}}
    served.api.post(f"/flow_runs/{run['id']}/set_state", json=retry).raise_for_status()
    eventually(lambda: served.runs("Published", id={"any_": [run["id"]]}))
    cancelled, resumed = [own for own in read_runs(served.project.workspace) if own["recipe"] == "weekly"][-2:]
    assert cancelled["state"] == "cancelled" and (served.project.folder / "elsewhere/latest/documents").is_dir()
    assert [step["cached"] for step in resumed["steps"][:3]] == [True, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("direct", [True, False])
def test_cancelling_a_subflow_stops_the_whole_run(direct, served, hold):
    process = served.project.start("run", "weekly.yaml") if direct else start(served)
    processes = hold(os.getpid() if direct else served.process.pid)
    [corpus] = served.runs("Running", name={"any_": ["corpus"]})
    cancel(served, corpus)
    assert not survivors(processes, 10)
    eventually(lambda: states_of(served, corpus) <= {"Completed", "Cached", "Cancelled"}, 20)
    assert not direct or "is cancelled" in process.communicate()[1]


@pytest.mark.slow
def test_a_killed_run_is_reported(served, hold, webhook):
    run, processes = start(served), hold(served.process.pid)
    processes[0].kill()
    eventually(lambda: [told for told in webhook.bodies if told["subject"] == "herder: weekly failed"])
    eventually(lambda: states_of(served, run) <= {"Completed", "Cached", "Crashed"}, 20)
    strays = survivors(processes, 10)
    for stray in strays:
        stray.kill()
    assert [stray.name() for stray in strays] == ["sleep"]  # That one is the filter's own.


@pytest.mark.slow
def test_plain_cron_notifies_of_a_mistake_that_comes_before_any_step(served, webhook):
    process = served.project.start("run", "weekly.yaml", "--set", "corpus.inputs=gone")
    assert "matches no file" in process.communicate()[1] and process.returncode == 2
    assert [told for told in webhook.bodies if "gone matches no file" in told["body"]]


def test_other_sites_cannot_use_the_dashboard(served):
    path = f"/deployments/{served.deployment['id']}/create_flow_run"
    for header in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Host": "rebound.example"}):
        assert served.api.post(path, json={}, headers=header).status_code == 403
    assert "default-src 'self'" in httpx.get(served.url).headers["content-security-policy"]
    server = next(own for own in psutil.Process(served.process.pid).children() if "dashboard" in str(own.cmdline()))
    assert {own.laddr.ip for own in server.net_connections() if own.status == "LISTEN"} == {"127.0.0.1"}


def test_a_second_dashboard_and_an_open_address_are_refused(served, herder, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    herder("serve", "--workspace", served.project.workspace, fails="Another `herder serve` has")
    herder("serve", "--host", "0.0.0.0", fails="needs a password")
    herder("serve", "--port", served.url.rpartition(":")[2], fails="cannot listen")


def test_it_stops_with_all_its_processes(served):
    processes = psutil.Process(served.process.pid).children(recursive=True)
    served.process.send_signal(signal.SIGINT)
    assert served.process.wait(30) == 0
    assert not survivors(processes, 5)


@pytest.mark.slow
def test_sigterm_to_every_process_at_once_is_no_failure(new_project, write_pages):
    folder = new_project.folder
    for name, text in {
        "weekly.yaml": WEEKLY.replace("0 3 * * MON", "* * * * * */5"),
        "own.py": FILTER,
        "hold": "",
    }.items():
        (folder / name).write_text(text)
    write_pages(folder / "crawl/first.jsonl")
    process = new_project.start("serve", "weekly.yaml")
    eventually((folder / "held").exists)
    processes = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    for own in processes:
        with suppress(psutil.NoSuchProcess):
            own.terminate()
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and not survivors(processes, 5)
    assert not [word for word in ("failed", "Traceback", "Error") if word in errors], errors


@pytest.mark.slow
def test_a_run_that_ended_with_a_killed_dashboard_is_closed_by_the_next(new_project, write_pages):
    for name, text in {"weekly.yaml": WEEKLY, "own.py": FILTER, "hold": ""}.items():
        (new_project.folder / name).write_text(text)
    write_pages(new_project.folder / "crawl/first.jsonl")

    def serve():
        process = new_project.start("serve", "weekly.yaml", "--json")
        return process, httpx.Client(base_url=json.loads(process.stdout.readline())["dashboard"] + "/api", timeout=60)

    process, api = serve()
    deployment = api.get("/deployments/name/recipe/weekly").json()["id"]
    run = api.post(f"/deployments/{deployment}/create_flow_run", json={}).json()
    eventually((new_project.folder / "held").exists)
    time.sleep(0.5)
    processes = psutil.Process(process.pid).children(recursive=True)
    [filters_own] = [own for own in processes if own.name() == "sleep"]
    process.kill()
    assert not survivors(set(processes) - {filters_own}, 45)
    with suppress(psutil.NoSuchProcess):
        filters_own.kill()
    process, api = serve()
    try:
        assert api.get(f"/flow_runs/{run['id']}").json()["state_name"] == "Crashed"
    finally:
        process.terminate()
        process.communicate()


@pytest.mark.slow
def test_with_a_password_the_api_answers_only_those_who_have_it(new_project):
    process = new_project.start("serve", "--json", PREFECT_SERVER_API_AUTH_STRING=":".join(PASSWORD))
    try:
        url = json.loads(process.stdout.readline())["dashboard"] + "/api/flow_runs/count"
        assert [httpx.post(url, json={}, auth=auth).status_code for auth in (None, PASSWORD)] == [401, 200]
    finally:
        process.terminate()
        process.communicate()


def test_the_database_leaves_a_shared_disk_and_takes_its_history_along(tmp_path, monkeypatch):
    mounts = {"/": "ext4", str(tmp_path / "nfs"): "nfs4", str(tmp_path / "nfs/scratch"): "xfs"}
    listed = [SimpleNamespace(mountpoint=place, fstype=kind) for place, kind in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.delenv("PREFECT_HOME", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "nfs/cache"))
    assert home.prefect_home(tmp_path / "nfs/scratch/work") == tmp_path / "nfs/scratch/work/prefect"
    (tmp_path / "nfs/work/prefect").mkdir(parents=True)
    with closing(sqlite3.connect(tmp_path / "nfs/work/prefect/prefect.db")) as database:
        database.executescript("create table runs (name); insert into runs values ('earlier')")
    moved = home.prefect_home(tmp_path / "nfs/work")
    assert not moved.is_relative_to(tmp_path / "nfs")
    with closing(sqlite3.connect(moved / "prefect.db")) as database:
        assert database.execute("select name from runs").fetchall() == [("earlier",)]


def test_a_request_that_meets_a_busy_database_is_tried_again_whole():
    bodies = []

    async def save(request):
        bodies.append(await request.body())
        if len(bodies) < 3:
            raise sqlite3.OperationalError("database is locked")
        return PlainTextResponse("saved")

    busy = {Exception: lambda *_: PlainTextResponse("busy", 503)}
    app = Retrying(Starlette(routes=[Route("/", save, methods=["POST"])], exception_handlers=busy))

    async def post():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.post("http://127.0.0.1/", content=b"state")

    with ThreadPoolExecutor() as apart:  # Playwright has this thread's event loop.
        assert apart.submit(asyncio.run, post()).result().text == "saved" and bodies == [b"state"] * 3
