"""Whether a response follows the instructions of a row in IFEval's layout."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import cache, partial
from inspect import signature
from statistics import fmean
from typing import Any

from pydantic import BaseModel, ValidationError, create_model

from ...core.dialogs import BadLayout, Row, columns, from_json
from .constraints import CONSTRAINTS

NAMES = "instruction_id_list"


def suits(row: Row) -> bool:
    return NAMES in row


@cache
def arguments_of(name: str) -> type[BaseModel]:
    _, *parameters = signature(CONSTRAINTS[name]).parameters.values()
    fields: dict[str, Any] = {parameter.name: parameter.annotation for parameter in parameters}
    return create_model(name, **fields)


def read(row: Row) -> list[Callable[[str], bool]]:
    names = from_json(row.get(NAMES), NAMES)
    if not (isinstance(names, list) and names):
        raise BadLayout(f'"{NAMES}" should be a list of IFEval\'s kinds of instruction. {columns(row)}')
    options = from_json(row.get("kwargs") or [{}] * len(names), "kwargs")
    if not (isinstance(options, list) and len(options) == len(names)):
        raise BadLayout(f'"kwargs" should be a list with the arguments of each of the {len(names)} instructions.')
    checks: list[Callable[[str], bool]] = []
    for name, given in zip(map(str, names), options, strict=True):
        if name not in CONSTRAINTS:
            [nearest] = get_close_matches(name, CONSTRAINTS, 1, 0)
            raise BadLayout(f'"{name}" is not one of IFEval\'s instructions. Did you mean "{nearest}"?')
        try:
            checks.append(partial(CONSTRAINTS[name], **dict(arguments_of(name).model_validate(given or {}))))
        except ValidationError as error:
            [problem, *_] = error.errors()
            raise BadLayout(f"in the kwargs of {name}, {(*problem['loc'], 'all')[0]}: {problem['msg']}.") from None
    return checks


def followed(row: Row, response: str, loosely: bool = False) -> list[bool]:
    """For each instruction. IFEval's loose reading also tries it without asterisks, its first line or its last."""
    readings = [response]
    if loosely:
        lines = response.split("\n")
        readings += ["\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1])]
        readings += [reading.replace("*", "") for reading in readings]
    return [any(check(reading) for reading in dict.fromkeys(readings) if reading.strip()) for check in read(row)]


def score(row: Row, response: str) -> float:
    return fmean(followed(row, response))
