"""Verifiers by name, in the form of a user's own rule. All but a user's own may be called from many threads."""

from collections.abc import Callable, Sequence
from importlib.metadata import version

from ...core.artifacts import digest
from ...core.dialogs import BadLayout, Row, columns
from ...core.errors import UserError
from ...core.inputs import Function, find_function
from ...core.recipe.evaluation import Sandbox
from . import code, instructions, maths, refusals, tools
from .sandbox import on_all_cores, require_sandbox

VERSIONS = {"instructions": 1, "code": 1, "tools": 1, "refusal": 1, "math": 2, "auto": 2}
LIBRARIES = ("math-verify", "langdetect", "jsonschema")
VERIFIERS = {"instructions": instructions, "code": code, "tools": tools, "refusal": refusals, "math": maths}


def verifier_for(row: Row) -> str | None:
    """The one that the row's columns call for."""
    return next((name for name, verifier in VERIFIERS.items() if verifier.suits(row)), None)


def find_verifier(name: str, limits: Sandbox | None = None) -> Function:
    """One of `VERIFIERS`, `auto` to choose by each row's columns, or a user's `file.py:name`."""
    if ":" in name:
        return find_function(name)
    if name not in (*VERIFIERS, "auto"):
        raise UserError(f'"{name}" should be one of {", ".join(VERIFIERS)} or auto, or a function as file.py:name.')
    if name == "code":
        require_sandbox()
    sandbox = limits or Sandbox()

    def call(row: Row, response: str) -> float:
        if (chosen := verifier_for(row) if name == "auto" else name) is None:
            raise BadLayout(f"no verifier suits this row. {columns(row)}")
        if chosen == "code":
            return float(code.run_tests(row, response, sandbox).passed)
        return float(VERIFIERS[chosen].score(row, response))

    keyed = sandbox.keyed() if name in ("code", "auto") else None
    return Function(name, digest(name, VERSIONS[name], list(map(version, LIBRARIES)), keyed), call)


def in_parallel[Result](rule: Function, score: Callable[[Row], Result], rows: Sequence[Row]) -> list[Result]:
    """Programs run on all cores. Other rules run one by one, since a user's own may not be safe from threads."""
    return on_all_cores(score, rows) if rule.name in ("code", "auto") else list(map(score, rows))
