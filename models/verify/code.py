"""Whether the Python in a response passes the tests of a row in HumanEval's or MBPP's layout."""

import ast
import re
import textwrap
from typing import NamedTuple

from ...core.dialogs import BadLayout, Row, columns, first_of, from_json
from ...core.recipe.evaluation import Sandbox
from .sandbox import Result, run_program

TESTS = ("test_list", "tests", "test")
BLOCK = re.compile(r"(?ms)^([ \t]*)```[ \t]*([\w+-]*)[^\n]*\n(.*?)(?:```[ \t]*$|\Z)")
DEFINITION = re.compile(r"(?m)^(?:def|async def|class|import|from) ")
NEEDS_PYTEST = re.compile(r"(?m)^(?:async def |def (?=\w+\(\s*\w))(test\w*)")


class Problem(NamedTuple):
    starter: str
    """The code that a response may go on from."""
    entry_point: str
    tests: str


def suits(row: Row) -> bool:
    return "test_list" in row or "assert" in str(first_of(row, TESTS))


def compiles(source: str) -> bool:
    try:
        ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def lines_of(value: object) -> list[str]:
    """A CSV cell holds a list as JSON."""
    listed = from_json(value, "tests") if isinstance(value, str) and value.lstrip().startswith("[") else value
    return list(map(str, listed)) if isinstance(listed, list) else [str(listed or "")]


def defines(source: str, name: str) -> bool:
    return bool(name and re.search(rf"(?m)^(?:def|async def|class) +{re.escape(name)}\b", source))


def read(row: Row) -> Problem:
    if not "".join(tests := lines_of(first_of(row, TESTS))).strip():
        raise BadLayout(f'"test" or "test_list" is missing. {columns(row)}')
    source = "\n".join([*lines_of(row.get("test_imports")), *lines_of(row.get("test_setup_code")), *tests])
    if not compiles(source):
        raise BadLayout("the tests are not valid Python.")
    for name in NEEDS_PYTEST.findall(source):
        if len(re.findall(rf"\b{name}\b", source)) == 1:
            raise BadLayout(f"nothing would run {name}: it takes arguments or is async, and the tests never call it.")
    entry_point = str(row.get("entry_point") or "").strip()
    if defines(source, "check") and not entry_point and not re.search(r"(?m)^check\(", source):
        raise BadLayout('the tests define check, but "entry_point", the function to give it, is missing.')
    prompt = row.get("starter") or row.get("prompt") or ""
    prompt = prompt if isinstance(prompt, str) else prompt[-1]["content"]
    is_code = defines(prompt, entry_point) and (compiles(prompt) or compiles(f"{prompt}\n    pass"))
    return Problem(prompt if is_code else "", entry_point, source)


def find_code(response: str) -> str:
    """The fenced blocks that define something, or else the first, or else all of the response."""
    blocks = [
        re.sub(rf"(?m)^{margin}", "", block)
        for margin, language, block in BLOCK.findall(response.replace("\r\n", "\n"))
        if language.lower() in ("", "py", "python", "python3")
    ]
    return "\n".join(list(filter(DEFINITION.search, blocks)) or blocks[:1] or [response])


def assemble(problem: Problem, response: str) -> dict[str, str]:
    """The program's parts by name. A response is a whole solution, or else the body of the starter's function."""
    code, starter = find_code(response), problem.starter.rstrip() + "\n"
    if not problem.starter:
        return {"solution.py": code}
    if defines(code, problem.entry_point):
        return {"starter.py": starter if compiles(starter) else f"{starter}    pass", "solution.py": code}
    # A reply has lost the white space that it began with.
    bodies = [code] if code.lstrip("\n")[:1].isspace() else [f"    {code}", textwrap.indent(code, "    ")]
    return {"solution.py": starter + next((body for body in bodies if compiles(starter + body)), bodies[0])}


def run_tests(row: Row, response: str, limits: Sandbox | None = None) -> Result:
    """Whether they pass, and if not, the end of what the program printed."""
    problem = read(row)
    call = f"\ncheck({problem.entry_point})\n" if problem.entry_point and defines(problem.tests, "check") else ""
    return run_program(assemble(problem, response), problem.tests + call, limits or Sandbox())


def fenced(source: str) -> str:
    return f"```python\n{source.strip()}\n```"


def question(row: Row) -> str:
    """What to ask a chat model, for a row as its file has it."""
    problem = read(row)
    if problem.starter:
        return f"Complete this Python function. Give all of it in one code block.\n\n{fenced(problem.starter)}"
    asked = first_of(row, ("prompt", "text", "instruction", "question"))
    if not isinstance(asked, str):
        raise BadLayout(f'"prompt" or "text" should say what to write. {columns(row)}')
    if "test_list" not in row:
        return asked
    # MBPP names the function nowhere else.
    tests = "\n".join(lines_of(row["test_list"]))
    return f"{asked} Your code should pass these tests:\n\n{fenced(tests)}"
