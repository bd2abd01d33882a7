"""Read a recipe: its file or preset, all that it extends, and overrides."""

import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import UserError
from .fields import Section, read_list
from .mistakes import describe, place
from .nesting import is_collection, member, subsection
from .schema import Recipe
from .source import MAX_BYTES, Address, Layer, Parsed, parse_yaml

PRESETS = Path(str(files("herder.configs")))
MAX_LAYERS = 64


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def find_recipe(name: str, folder: Path) -> Path:
    path = folder / os.path.expanduser(name)
    if os.path.isfile(path):
        return path
    if name in preset_names():
        return PRESETS / f"{name}.yaml"
    if os.path.isfile(path / "recipe.yaml"):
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
        raise UserError(describe(error, layers)) from None


def read_layers(path: Path, extended_by: tuple[Path, ...] = ()) -> list[Layer]:
    if path.resolve() in extended_by:
        raise UserError(f"{path} extends itself, by way of {extended_by[-1].name}.")
    name = f"preset {path.stem}" if path.parent == PRESETS else str(path)
    with path.open("rb") as file:
        parsed = parse_yaml(file.read(MAX_BYTES + 1), name)
    if not isinstance(parsed.value, dict):
        raise UserError(f'{name} should hold settings, such as "corpus:". `herder init` writes an example.')
    layer = Layer(name, path.parent.absolute(), parsed)
    parents, layers = parsed.value.pop("extends", None) or [], list[Layer]()
    for parent in parents if isinstance(parents, list) else [parents]:
        try:
            found = find_recipe(str(parent), path.parent)
        except UserError as error:
            raise UserError(f"{place(('extends',), [layer])}: {error}") from None
        layers += read_layers(found, (*extended_by, path.resolve()))
        if len(layers) + len(extended_by) >= MAX_LAYERS:
            raise UserError(f"{name} is one of more than {MAX_LAYERS} recipes that extend each other.")
    return [*layers, layer]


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


def resolve(values: dict[str, Any], section: type[Section], layer: Layer, address: Address = ()) -> dict[str, Any]:
    def within(value: Any, kind: type[Section], *more: str | int) -> Any:
        return resolve(value, kind, layer, (*address, *more)) if isinstance(value, dict) else value

    resolved = dict(values)
    for key, value in values.items():
        if key == "filters" and isinstance(value, str | list):
            value = [{"function": own} if isinstance(own, str) else own for own in read_list(value)]
        if (inner := subsection(section, key)) and isinstance(value, dict):
            resolved[key] = within(value, inner, key)
        elif inner and (*address, key) in layer.parsed.blanks:
            resolved[key] = {}  # A section whose lines are all commented out has not been turned off.
        elif value is None and is_collection(section, key) and (*address, key) in layer.parsed.blanks:
            del resolved[key]  # Nor has a list been emptied.
        elif (kind := member(section, key)) and isinstance(value, dict):
            resolved[key] = {name: within(own, kind, key, name) for name, own in value.items()}
        elif kind and isinstance(value, list):
            resolved[key] = [within(own, kind, key, index) for index, own in enumerate(value)]
        elif (mark := section.location(key)) and isinstance(value, str):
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
