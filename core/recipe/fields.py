"""The kinds of value that recipes hold."""

import os
import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

SUFFIXES = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}
COUNT = re.compile(r"(\d[\d_]*(?:\.\d+)?(?:e\+?\d{1,2})?)\s*([KMBT]?)", re.IGNORECASE)
GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


class Section(BaseModel):
    """A part of a recipe. The docstring under each setting is its documentation."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, validate_default=True
    )

    @classmethod
    def location(cls, name: str) -> "Location | None":
        """The mark of a setting that names files."""
        marks = cls.model_fields[name].metadata if name in cls.model_fields else []
        return next((mark for mark in marks if isinstance(mark, Location)), None)

    def keyed(self, *without: str) -> dict[str, Any]:
        """The settings as they enter a key. Files enter as inputs, by content, so their names are left out."""
        files = filter(self.location, type(self).model_fields)
        inner: dict[str, Any] = {
            name: value.keyed() for name, value in self if isinstance(value, Section) and name not in without
        }
        for name, value in self:
            if value and isinstance(value, tuple) and isinstance(value[0], Section) and name not in without:
                inner[name] = [item.keyed() for item in value]
        return self.model_dump(mode="json", exclude={*files, *without}) | inner

    def changed_by(self, other: "Section") -> Self:
        """These settings, with those that `other` was given in their place. Sections merge."""
        values = dict(self)
        for name in other.model_fields_set:
            old, new = values.get(name), getattr(other, name)
            values[name] = old.changed_by(new) if isinstance(old, Section) and isinstance(new, Section) else new
        return self.model_validate(values)


class Location:
    """Marks a setting that names files: it is relative to its recipe, and keys cover the files, not their names."""

    def resolve(self, value: str, folder: Path) -> str:
        if "://" in value:
            return value
        return str(folder / os.path.expanduser(value))


class ModelLocation(Location):
    """A local file or folder if there is one, and otherwise a name on the Hugging Face hub."""

    def resolve(self, value: str, folder: Path) -> str:
        local = super().resolve(value, folder)
        return local if os.path.exists(local) or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", value) else value


class FunctionLocation(Location):
    """`file.py:name` or `package.module:name`."""

    def resolve(self, value: str, folder: Path) -> str:
        source, _, name = value.rpartition(":")
        return f"{super().resolve(source, folder)}:{name}" if source.endswith(".py") else value


def read_count(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str) and GROUPED.fullmatch(value):
        return int(value.replace(",", ""))
    if isinstance(value, str) and (match := COUNT.fullmatch(value.strip())):
        return Decimal(match[1]) * SUFFIXES[match[2].upper()]
    return value


def read_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Domain = Literal["general", "math", "code", "multilingual"]
Count = Annotated[int, BeforeValidator(read_count), Field(gt=0)]
CountOrZero = Annotated[int, BeforeValidator(read_count), Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Words = Annotated[tuple[str, ...], BeforeValidator(read_list)]
Files = Annotated[tuple[str, ...], BeforeValidator(read_list), Location()]
OptionalFile = Annotated[str | None, Location()]
OptionalModel = Annotated[str | None, ModelLocation()]
OptionalFunction = Annotated[str | None, FunctionLocation()]
