"""Write the reference of settings from the schema: `python -m herder.core.recipe.reference > docs/settings.md`."""

import json
from collections.abc import Iterator

from .fields import Section
from .load import subsection
from .schema import Recipe

HEAD = """# Settings

Every setting of a [recipe](recipes.md), with its default. `python -m herder.core.recipe.reference` writes this page.
"""


def rows(section: type[Section], prefix: str = "") -> Iterator[str]:
    defaults = section().model_dump(mode="json")
    for name, field in section.model_fields.items():
        if inner := subsection(section, name):
            yield from rows(inner, f"{prefix}{name}.")
        else:
            meaning = " ".join((field.description or "").split())
            yield f"| `{prefix}{name}` | `{json.dumps(defaults[name])}` | {meaning} |"


def reference() -> str:
    parts: dict[str, list[str]] = {}
    for row in rows(Recipe):
        parts.setdefault(row.split("`")[1].partition(".")[0], []).append(row)
    table = "| Setting | Default | |\n| --- | --- | --- |\n"
    return HEAD + "".join(f"\n## {name}\n\n{table}" + "\n".join(own) + "\n" for name, own in parts.items())


if __name__ == "__main__":
    print(reference(), end="")
