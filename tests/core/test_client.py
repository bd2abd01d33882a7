import sys
import threading
import time

import psutil
import pytest

from herder.core.client import Client, Refused, Reply
from herder.core.errors import UserError
from herder.core.recipe.endpoint import Endpoint
from herder.core.serving import connect, serve

HELLO = [{"role": "user", "content": "Hello"}]


def said(*texts, reason="stop"):
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": reason} for text in texts]}


@pytest.fixture
def server(model_server):
    def start(answer, **settings):
        url, seen = model_server(answer)
        return Client(url, "m", Endpoint(**settings)), seen

    return start


def test_options_and_the_key_reach_the_server_and_finish_reasons_come_back(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    client, seen = server(lambda _: (200, {"choices": [{"text": "b", "finish_reason": "length"}]}))
    assert client.complete("a", seed=3, top_p=0.9, stop=["\n"], temperature=None) == [Reply("b", "length")]
    sent = {"model": "m", "prompt": "a", "seed": 3, "top_p": 0.9, "stop": ["\n"]}
    assert seen == [sent | {"path": "/v1/completions", "key": "Bearer secret"}]


def test_passing_faults_are_retried_and_lasting_ones_are_named(server):
    answers = iter([(503, "loading"), (429, "slow down"), said("hi")])
    assert server(lambda _: next(answers))[0].chat(HELLO) == [Reply("hi", "stop")]
    client, seen = server(lambda _: (500, "broken"), attempts=3)
    with pytest.raises(UserError, match=r"3 attempts.*500.*broken"):
        client.chat(HELLO)
    assert len(seen) == 3


def test_a_refused_key_is_not_retried_or_shown(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    client, seen = server(lambda _: (401, "secret is wrong"), key_variable="MY_KEY")
    with pytest.raises(UserError, match="MY_KEY") as caught:
        client.chat(HELLO)
    assert len(seen) == 1 and "secret" not in str(caught.value) and not isinstance(caught.value, Refused)


@pytest.mark.parametrize("refuses", [False, True])
def test_a_server_without_n_is_asked_again_with_new_seeds(server, refuses):
    client, _ = server(lambda body: (400, "no n") if refuses and "n" in body else said(str(body["seed"])))
    assert [reply.text for reply in client.chat(HELLO, n=3, seed=10)] == ["10", "11", "12"]


def test_the_limit_on_tokens_gets_the_name_that_the_server_asks_for(server):
    refusal = 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    client, seen = server(lambda body: refusal if "max_tokens" in body else said(str(body["max_completion_tokens"])))
    assert [client.chat(HELLO, max_tokens=n)[0].text for n in (5, 6)] == ["5", "6"] and len(seen) == 3


def test_an_answer_of_another_kind_is_an_error(server):
    with pytest.raises(UserError, match="OpenAI-compatible"):
        server(lambda _: (200, {"choices": []}))[0].chat(HELLO)


def test_requests_overlap_and_answers_in_flight_outlive_an_error(server):
    together = threading.Barrier(4, timeout=10)

    def answer(body):
        together.wait()
        time.sleep(0.2 * (body["prompt"] != "0"))
        return (404, "gone") if body["prompt"] == "0" else said(body["prompt"])

    client, seen = server(answer, concurrency=4)
    found = {}
    with pytest.raises(UserError, match="404"):
        for item, [reply] in client.each(client.complete, map(str, range(100))):
            found[item] = reply.text
    assert found == {"1": "1", "2": "2", "3": "3"} and len(seen) == 4


SERVER = """
import json, subprocess, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"text": f"{worker.pid} {sys.argv[3]}"}]}).encode())
HTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
"""


def test_a_started_server_gets_its_model_as_text_and_ends_with_its_workers():
    endpoint = Endpoint(command=[sys.executable, "-c", SERVER, "{host}", "{port}", "{model}"])
    with connect(endpoint, "$HOME; {port}") as client:
        pid, _, model = client.complete("")[0].text.partition(" ")
        worker = psutil.Process(int(pid))
    assert model == "$HOME; {port}"
    _, alive = psutil.wait_procs([worker], timeout=1)
    assert not alive or worker.status() == psutil.STATUS_ZOMBIE


def test_a_server_that_fails_to_start_is_quoted():
    with (
        pytest.raises(UserError, match=r"(?s)status 1.*no model"),
        serve([sys.executable, "-c", "exit('no model')"], ""),
    ):
        pass
