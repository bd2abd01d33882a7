import socket
import subprocess
import sys

import pytest

from herder.core.dialogs import BadLayout, read_prompt
from herder.core.errors import UserError
from herder.core.inputs import find_file
from herder.core.recipe.evaluation import Sandbox
from herder.core.records import read_records
from herder.models.verify import sandbox
from herder.models.verify.code import run_tests
from herder.models.verify.finding import find_verifier, in_parallel

DOUBLE = {
    "prompt": 'import math\n\n\ndef double(x):\n    """Twice x."""\n',
    "entry_point": "double",
    "test": "def check(candidate):\n    assert candidate(2) == 4\n",
}
RIGHT = "def double(x):\n    return 2 * x\n"
SMALL = Sandbox(seconds=1, memory_megabytes=128, output_megabytes=1)


@pytest.fixture(autouse=True)
def with_sandbox():
    try:
        sandbox.require_sandbox()
    except UserError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize(
    "response",
    [
        "    return 2 * x",
        "y = math.floor(x)\n    return 2 * y",
        "for _ in 'a':\n    x *= 2\nreturn x",
        f"Here:\n```python\n{RIGHT}```\nUse it so:\n```python\ndouble(input())\n```\n```\n4\n```",
        f"{RIGHT}\nif __name__ == '__main__':\n    input()",
        f"import concurrent.futures as c\nc.ThreadPoolExecutor().submit(print, 1).result()\nopen('a', 'w')\n{RIGHT}",
    ],
)
def test_a_solution_passes_as_a_body_or_whole(response):
    assert run_tests(read_prompt(DOUBLE), response) == (True, "")


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("", "assert candidate(2) == 4"),
        ("return x + 3", "AssertionError"),
        ("return (", "SyntaxError"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("import os; os._exit(0)", "before the tests had"),
        ("while True: pass", "within 1 seconds"),
        ("import time; time.sleep(60)", "within 1 seconds"),
        ("hog = b'x' * (256 << 20); return 4", "MemoryError"),
        ("while True: print('x' * 9999)", "more than 1 MB"),
        ("for n in range(9): f = open(str(n), 'w'); f.write('x' * 400_000); f.close()", "No space"),
        ("import os; os.fork(); return 4", "PermissionError"),
    ],
)
def test_a_wrong_or_greedy_program_fails_and_is_told_why(body, told):
    passed, output = run_tests(DOUBLE, f"    {body}", SMALL)
    assert not passed and told in output and len(output) < 2100


def test_a_program_reaches_no_file_variable_or_port_of_ours(tmp_path, monkeypatch):
    (kept := tmp_path / "kept.txt").write_text("ours")
    monkeypatch.setenv("HERDER_TEST_VALUE", "ours")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = [
            f"open({str(tmp_path / 'new.txt')!r}, 'w').write('x')",
            f"open({str(kept)!r}).read()",
            "import os; os.environ['HERDER_TEST_VALUE']",
            f"import socket; socket.socket().connect({listener.getsockname()})",
        ]
        assert [run_tests(DOUBLE, f"{attempt}\n{RIGHT}").passed for attempt in attempts] == [False] * 4
        assert list(tmp_path.iterdir()) == [kept]
        for attempt in attempts:  # Outside the sandbox, each of them works.
            subprocess.run([sys.executable, "-S", "-c", attempt], check=True)


@pytest.mark.parametrize(
    "tests",
    [
        {"test_list": ["assert double(n) == 4"], "test_setup_code": "n = 2"},
        {"tests": "def test_it():\n    assert double(2) == 4"},
        {"tests": "from unittest import TestCase\nclass It(TestCase):\n  def test(s): s.assertEqual(double(2), 4)"},
    ],
)
def test_tests_are_run_in_whatever_manner_they_are_written(tests):
    assert [run_tests(tests, code).passed for code in (RIGHT, RIGHT.replace("2", "3"))] == [True, False]


@pytest.mark.parametrize("tests", ["def check(f):\n    assert f(1)", "def test_it(fixture):\n    assert 0", "assert ("])
def test_tests_that_nothing_would_run_are_refused(tests):
    with pytest.raises(BadLayout):
        run_tests({"test": tests}, RIGHT)


def test_with_no_sandbox_code_is_refused_with_the_way_to_get_one(monkeypatch, tmp_path):
    sandbox.require_sandbox.cache_clear()
    monkeypatch.setenv("PATH", str(tmp_path))
    for attempt in (lambda: find_verifier("code"), lambda: run_tests(DOUBLE, RIGHT)):
        with pytest.raises(UserError, match="apt install bubblewrap"):
            attempt()


@pytest.mark.parametrize("every", [16, pytest.param(1, marks=pytest.mark.slow)])
def test_humanevals_solutions_pass_and_empty_or_exiting_ones_do_not(shared, every):
    file, verifier = find_file(str(shared / "data/benchmarks/humaneval.jsonl.gz")), find_verifier("code")
    rows = [read_prompt(row) for _, row in read_records(file)][::every]

    def scores(row):
        return [verifier.call(row, body) for body in (row["canonical_solution"], "", "    import sys; sys.exit(0)")]

    assert in_parallel(verifier, scores, rows) == [[1, 0, 0]] * len(rows)
