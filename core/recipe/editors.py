"""The JSON Schema by which editors complete and check recipes: `python -m herder.core.recipe.editors` prints it.

It takes what a recipe may hold as it is written, shorthands and all. Settings that contradict each other are left to
`herder plan`, since another layer may mend them.
"""

import json
import re
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from .fields import read_list
from .load import preset_names
from .schema import Recipe

SCHEMA_FILE = "recipe.schema.json"
MODELINE = f"# yaml-language-server: $schema={SCHEMA_FILE}\n"
DRAFT = "http://json-schema.org/draft-07/schema#"  # The one that every editor knows.
NUMBER = r"[-+]?[\d_,.]+([eE][-+]?\d+)?"
TRUTH = "^([Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF|[Tt]rue|[Ff]alse)$"
SCALARS = ["string", "number", "boolean"]
BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def or_text(strict: JsonSchemaValue, pattern: str, advice: str) -> JsonSchemaValue:
    kind = strict["type"] if isinstance(strict["type"], str) else strict["type"][0]
    return strict | {"type": [kind, "string"], "pattern": pattern, "patternErrorMessage": advice}


class AsWritten(GenerateJsonSchema):
    """pydantic describes a value as it is once it has been read, and an editor sees it before that."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return or_text(super().bool_schema(schema), TRUTH, "Should be true or false.")

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return or_text(super().float_schema(schema), f"^{NUMBER}$", "Should be a number.")

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return or_text(super().int_schema(schema), f"^{NUMBER}$", "Should be a whole number.")

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """Such a function reads a shorthand. Which one follows from the kind of value that it makes."""
        strict = super().function_before_schema(schema)
        read: Any = schema["function"]["function"]
        match strict:
            case {"type": ["integer" | "number", "string"]}:
                return or_text(strict, f"^{NUMBER} *[KMBTkmbt]?$", "Should be a count, such as 512, 1e6 or 2B.")
            case {"type": "array", "items": item} if read is read_list:
                return {"anyOf": [strict, item]}
            case {"type": "array", "items": item}:  # Split at commas or spaces, and words may look like numbers.
                item = {"type": SCALARS} if item["type"] == "string" else item
                return {"anyOf": [strict | {"items": item}, {"type": ["string", "number"]}]}
            case {"type": "object", "additionalProperties": {"type": _} as value}:  # One value for all.
                return {"anyOf": [strict, value]}
            case {"type": "object", "properties": _} if isinstance(read("name"), dict):
                return strict | {"type": ["object", "string"]}
            case {"anyOf": [{"type": "string"}, _]}:  # A name that looks like a number.
                return {"type": [*SCALARS, "null"]}
        return strict

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        setting = super().default_schema(schema)
        default = setting.pop("default", {})
        if isinstance(default, dict | list):  # An editor sees null where all lines under a key are commented out.
            setting = {"anyOf": [*setting.pop("anyOf", [setting]), {"type": "null"}]}
        # A section's defaults stand with its own settings.
        return setting if isinstance(default, dict) else setting | {"default": default}


def tidy(part: Any) -> Any:
    """Give the bounds of counts their names in JSON Schema, and make descriptions plain lines."""
    if isinstance(part, list):
        return list(map(tidy, part))
    if not isinstance(part, dict):
        return part
    tidied = {BOUNDS.get(key, key): tidy(value) for key, value in part.items()}
    if isinstance(text := part.get("description"), str):
        tidied["description"] = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", " ".join(text.split()))
    return tidied


def json_schema() -> JsonSchemaValue:
    schema = tidy(Recipe.model_json_schema(schema_generator=AsWritten))
    parent = {"type": "string", "examples": preset_names()}
    schema["properties"]["extends"] = {
        "description": "A preset or a recipe file whose settings this one changes, or a list of them.",
        "anyOf": [parent, {"type": "array", "items": parent}, {"type": "null"}],
    }
    return {"$schema": DRAFT, **schema, "title": "herder recipe"}


def write_with_schema(path: Path, recipe: str) -> None:
    """Save a recipe so that editors find the schema beside it."""
    path.with_name(SCHEMA_FILE).write_text(json.dumps(json_schema(), indent=1) + "\n", "utf-8")
    path.write_text(MODELINE + recipe, "utf-8")


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
