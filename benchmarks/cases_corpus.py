"""The corpus side's cases for `everything.py`."""

from bench import Bench, Run
from commands import HERDER


def init(bench: Bench) -> Run | None:
    return bench.pick(Run("A preset", [HERDER, "init"]), None, None)


TITLE = "Corpora"
CASES = {"`init`": init}
