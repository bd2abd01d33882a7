"""Write the reference of settings from the schema: `python -m herder.core.recipe.reference > docs/settings.md`."""

import json
from collections.abc import Iterator
from types import NoneType
from typing import get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from .fields import Section
from .nesting import member, subsection
from .schema import Recipe

HEAD = """# Settings

Every setting of a [recipe](recipes.md), with its default. `python -m herder.core.recipe.reference` writes this page.

A section whose default is *off* is turned on by any setting under it, or by `{}`. `null` turns off one that is *on*.
`[]` stands for each item of a list, and `*` for each key of a table.
"""


def row(name: str, default: str, field: FieldInfo) -> str:
    return f"| `{name}` | {default} | {' '.join((field.description or '').split())} |"


def shown_default(field: FieldInfo) -> str:
    if field.is_required():
        return "*required*"
    return f"`{json.dumps(to_jsonable_python(field.get_default(call_default_factory=True)))}`"


def rows(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        if inner := subsection(section, name):
            if NoneType in get_args(field.annotation):
                yield row(prefix + name, "*on*" if field.default else "*off*", field)
            yield from rows(inner, f"{prefix}{name}.")
            continue
        yield row(prefix + name, shown_default(field), field)
        # Variants, and changes by round or language, hold the settings that stand around them.
        if (item := member(section, name)) and not issubclass(section, item):
            yield from rows(item, prefix + name + ("[]." if get_origin(field.annotation) is tuple else ".*."))


def reference() -> str:
    parts: dict[str, list[str]] = {}
    for line in rows(Recipe):
        parts.setdefault(line.split("`")[1].partition(".")[0], []).append(line)
    table = "| Setting | Default | |\n| --- | --- | --- |\n"
    return HEAD + "".join(f"\n## {name}\n\n{table}" + "\n".join(own) + "\n" for name, own in parts.items())


if __name__ == "__main__":
    print(reference(), end="")
