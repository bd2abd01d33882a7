"""The program that runs inside the sandbox. It reads its job from stdin, and imports nothing of herder."""

import json
import os
import random
import resource
import sys
from types import ModuleType

TESTS = "tests.py"


def limit(seconds: int, memory_megabytes: int, output_megabytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    sizes = {resource.RLIMIT_AS: memory_megabytes << 20, resource.RLIMIT_FSIZE: output_megabytes << 20}
    for kind, most in (sizes | {resource.RLIMIT_CORE: 0, resource.RLIMIT_NOFILE: 64}).items():
        resource.setrlimit(kind, (most, most))


def run(parts: dict[str, str], tests: str) -> None:
    # Not as __main__: an answer's own demonstration may wait for input.
    module = sys.modules["solution"] = ModuleType("solution")
    names = vars(module)
    for name, source in parts.items():
        exec(compile(source, name, "exec"), names)
    earlier = names.copy()
    exec(compile(tests, TESTS, "exec"), names)
    # Tests in the manner of pytest or unittest are only defined so far.
    for name, value in [(name, value) for name, value in names.items() if value is not earlier.get(name)]:
        if getattr(value, "__module__", None) != module.__name__:
            continue
        if isinstance(value, type) and (name.startswith("Test") or hasattr(value, "assertEqual")):
            run_class(value)
        elif name.startswith("test") and hasattr(value, "__code__") and not value.__code__.co_argcount:
            value()


def run_class(kind: type) -> None:
    import unittest

    if issubclass(kind, unittest.TestCase):
        unittest.defaultTestLoader.loadTestsFromTestCase(kind).debug()
    else:
        for name in dir(kind):
            if name.startswith("test"):
                getattr(kind(), name)()


def explain(error: BaseException, sources: dict[str, str]) -> None:
    import linecache
    import traceback

    for name, source in sources.items():
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename != "<string>"]
    print(*report.format(), sep="", file=sys.__stderr__)


def main() -> None:
    job = json.load(sys.stdin)
    report = os.dup(1)
    write = os.write
    leave = os._exit
    limit(**job["limits"])
    sys.path += job["libraries"]
    random.seed(0)
    try:
        run(job["parts"], job["tests"])
    except BaseException as error:
        explain(error, job["parts"] | {TESTS: job["tests"]})
        leave(1)
    write(report, job["proof"].encode())
    leave(0)


if __name__ == "__main__":
    main()
