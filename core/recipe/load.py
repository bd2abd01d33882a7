"""Read a recipe: its file or preset, all that it extends, and overrides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import UserError
from .fields import Location, Section, read_list
from .schema import Recipe
from .source import MAX_BYTES, Address, Parsed, parse_yaml

PRESETS = Path(str(files("herder.configs")))


@dataclass
class Layer:
    name: str
    folder: Path
    parsed: Parsed


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def find_recipe(name: str, folder: Path) -> Path:
    path = folder / Path(name).expanduser()
    if path.is_file():
        return path
    if name in preset_names():
        return PRESETS / f"{name}.yaml"
    if (path / "recipe.yaml").is_file():
        return path / "recipe.yaml"
    raise UserError(f'"{name}" is neither a recipe file nor a preset. The presets are {", ".join(preset_names())}.')


def load_recipe(name: str | Path | None = None, overrides: Sequence[str | dict[str, Any]] = ()) -> Recipe:
    """Load a path or a preset. Each override is `key=value` or a nested dictionary, and later ones win."""
    layers = read_layers(find_recipe(str(name), Path())) if name else []
    layers += [read_override(override) for override in overrides]
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = merge(merged, resolve(layer.parsed.value, Recipe, layer), Recipe)
    try:
        return Recipe.model_validate(merged)
    except ValidationError as error:
        raise UserError("\n".join(explain(problem, layers) for problem in causes(error))) from None


def read_layers(path: Path, extended_by: tuple[Path, ...] = ()) -> list[Layer]:
    if path.resolve() in extended_by:
        raise UserError(f"{path} extends itself, by way of {extended_by[-1].name}.")
    name = f"preset {path.stem}" if path.parent == PRESETS else str(path)
    with path.open("rb") as file:
        parsed = parse_yaml(file.read(MAX_BYTES + 1), name)
    if not isinstance(parsed.value, dict):
        raise UserError(f'{name} should hold settings, such as "corpus:". `herder init` writes an example.')
    layer = Layer(name, path.parent.absolute(), parsed)
    if (parent := parsed.value.pop("extends", None)) is None:
        return [layer]
    try:
        found = find_recipe(str(parent), path.parent)
    except UserError as error:
        raise UserError(f"{place(('extends',), [layer])}: {error}") from None
    return [*read_layers(found, (*extended_by, path.resolve())), layer]


def read_override(override: str | dict[str, Any]) -> Layer:
    if isinstance(override, dict):
        return Layer("options", Path.cwd(), Parsed(override))
    key, equals, text = override.partition("=")
    if not equals:
        raise UserError(f"--set {override}: write it as key=value, such as posttrain.rounds=3.")
    value = parse_yaml(text, f"--set {key}").value
    return Layer(f"--set {override}", Path.cwd(), Parsed(nested(key.strip(), value)))


def nested(key: str, value: Any) -> dict[str, Any]:
    """`a.b` and a value, as `{a: {b: value}}`."""
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def subsection(section: type[Section] | None, key: Any) -> type[Section] | None:
    field = section.model_fields.get(key) if section else None
    if not field or get_origin(field.annotation) in (dict, tuple):
        return None
    return section_among((field.annotation, *get_args(field.annotation)))


def member(section: type[Section], key: Any) -> type[Section] | None:
    """The kind of section of which a setting is a list or a table."""
    field = section.model_fields.get(key)
    return (
        section_among(get_args(field.annotation)) if field and get_origin(field.annotation) in (dict, tuple) else None
    )


def section_among(kinds: Sequence[Any]) -> type[Section] | None:
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)), None)


def location(section: type[Section], key: Any) -> Location | None:
    field = section.model_fields.get(key)
    return next((mark for mark in field.metadata if isinstance(mark, Location)), None) if field else None


def resolve(values: dict[str, Any], section: type[Section], layer: Layer, address: Address = ()) -> dict[str, Any]:
    resolved = dict(values)
    for key, value in values.items():
        if key == "filters" and isinstance(value, str | list):
            value = [{"function": own} if isinstance(own, str) else own for own in read_list(value)]
        if (inner := subsection(section, key)) and isinstance(value, dict):
            resolved[key] = resolve(value, inner, layer, (*address, key))
        elif inner and (*address, key) in layer.parsed.blanks:
            resolved[key] = {}  # A section whose lines are all commented out has not been turned off.
        elif (kind := member(section, key)) and isinstance(value, dict):
            table = value.items()
            resolved[key] = {name: resolve(own, kind, layer) if isinstance(own, dict) else own for name, own in table}
        elif kind and isinstance(value, list):
            resolved[key] = [resolve(own, kind, layer) if isinstance(own, dict) else own for own in value]
        elif (mark := location(section, key)) and isinstance(value, str):
            resolved[key] = mark.resolve(value, layer.folder)
        elif mark and isinstance(value, list):
            resolved[key] = [mark.resolve(item, layer.folder) if isinstance(item, str) else item for item in value]
    return resolved


def merge(below: dict[str, Any], above: dict[str, Any], section: type[Section]) -> dict[str, Any]:
    """Sections merge, and so do tables of them. Lists and tables of weights are replaced whole."""
    merged = below | above
    for key, value in above.items():
        if not (isinstance(value, dict) and isinstance(below.get(key), dict)):
            continue
        if inner := subsection(section, key):
            merged[key] = merge(below[key], value, inner)
        elif inner := member(section, key):
            both = [name for name in value if all(isinstance(own.get(name), dict) for own in (value, below[key]))]
            merged[key] = below[key] | value | {name: merge(below[key][name], value[name], inner) for name in both}
    return merged


def causes(error: ValidationError) -> list[ErrorDetails]:
    """A list whose only item is wrong is also reported as too short, which would mislead."""
    problems = error.errors()
    return [p for p in problems if p["type"] != "too_short" or not p["input"]]


def place(address: Address, layers: Sequence[Layer]) -> str:
    """The last layer that says anything about a setting, with the line."""
    for length in range(len(address), -1, -1):
        for layer in reversed(layers):
            if line := layer.parsed.lines.get(address[:length]):
                return f"{layer.name}, line {line}"
            if holds(layer.parsed.value, address[:length]):
                return layer.name
    return "recipe"


def holds(value: Any, address: Address) -> bool:
    for part in address:
        if not (isinstance(value, dict) and part in value):
            return isinstance(value, list)
        value = value[part]
    return True


def explain(problem: ErrorDetails, layers: Sequence[Layer]) -> str:
    address = tuple(part for part in problem["loc"] if part != "[key]")
    setting = ".".join(map(str, address))
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        return f'{place(address, layers)}: "{setting}" is not a setting. Did you mean "{nearest(address)}"?'
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if problem["type"] in ("model_type", "dict_type"):
        cause = "should hold settings of its own, written as key: value"
    shown = "empty" if problem["input"] is None else repr(str(problem["input"])[:80])
    given = "" if isinstance(problem["input"], dict) else f" It is {shown}."
    where = place(address, layers) if address else next((x.name for x in layers[::-1] if x.parsed.lines), "recipe")
    return f"{': '.join(filter(None, [where, setting, cause]))}.{given}"


def nearest(address: Address) -> str:
    """The likeliest setting: a similar name in the same section, or else the same name in another."""
    names = [part for part in address[:-1] if isinstance(part, str)]
    typed = str(address[-1]).lower()
    section: type[Section] = Recipe
    for name in names:
        section = subsection(section, name) or member(section, name) or section
    siblings = [*section.model_fields, *([] if names else ["extends"])]
    elsewhere = [path for path in settings(Recipe) if path == typed or path.endswith(f".{typed}")]
    if elsewhere and not get_close_matches(typed, siblings, cutoff=0.75):
        return get_close_matches(".".join([*names, typed]), elsewhere, cutoff=0)[0]
    return ".".join([*map(str, address[:-1]), get_close_matches(typed, siblings, cutoff=0)[0]])


def settings(section: type[Section]) -> Iterator[str]:
    for key in section.model_fields:
        yield key
        if inner := subsection(section, key):
            yield from (f"{key}.{path}" for path in settings(inner))
