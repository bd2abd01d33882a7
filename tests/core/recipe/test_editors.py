import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from herder.core.errors import UserError
from herder.core.recipe.editors import json_schema
from herder.core.recipe.load import PRESETS, load_recipe, nested
from herder.core.recipe.nesting import subsection
from herder.core.recipe.schema import Recipe
from herder.core.recipe.source import parse_yaml

ROOT = Path(__file__).resolve().parents[3]
VALUES = [None, 3, 0.5, 1e4, "3", "0.5", "2K", "1.5 b", "4,096", "yes", "en", "en,de", "1e10,2e10", "dpo", "a.py:f"]
VALUES += [[], ["en"], [3], [64, "8K"], ["a.py:f"], {}, {"en": 0.5}, {"general": 2}, {3: {"skip": "dpo"}}]


@pytest.fixture(scope="module")
def editor():
    schema = json_schema()
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def complaints(editor, text):
    return [error.message for error in editor.iter_errors(parse_yaml(text, "recipe").value)]


def settings(section, prefix=""):
    for name, field in section.model_fields.items():
        yield prefix + name, field
        if inner := subsection(section, name):
            yield from settings(inner, f"{prefix}{name}.")


def test_every_preset_and_every_recipe_in_the_docs_passes(editor):
    texts = [path.read_text("utf-8") for path in [*PRESETS.glob("*.yaml"), *ROOT.glob("docs/**/*.yaml")]]
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        texts += re.findall(r"^```yaml\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    assert len(texts) > 20
    assert {text: found for text in texts if (found := complaints(editor, text))} == {}


def test_what_a_recipe_takes_for_any_kind_of_setting_the_schema_takes_too(editor):
    kinds = {repr((field.annotation, field.metadata)): name for name, field in settings(Recipe)}
    taken = []
    for values in (nested(name, value) for name in kinds.values() for value in VALUES):
        try:
            load_recipe(None, [values])
        except UserError:
            continue
        taken.append(values)
    assert len(taken) > 300
    assert [values for values in taken if not editor.is_valid(values)] == []


@pytest.mark.parametrize(
    "text",
    [
        "extends: llama3-8b\nposttrain: null",
        "engine:\n  # workers: 2\nmix:\nscaling:",
        "corpus: {inputs: crawl, quality: {label: true, top: 0.3}, filters: [a.py:f, {function: a.py:g, min: 1}]}",
        "pretrain: {size: 1.5B, model: null, initial: {tokens: 15T, ramp: [{batch_tokens: 4_096, length: 1024}]}}",
        "posttrain: {dpo: {trl: {loss_type: ipo}, variants: [{beta: 1e-2}]}, by_round: {4-: {prompts: more.jsonl}}}",
    ],
)
def test_shorthands_pass(editor, tmp_path, text):
    (tmp_path / "recipe.yaml").write_text(text)
    load_recipe(tmp_path)
    assert complaints(editor, text) == []


@pytest.mark.parametrize(
    "text",
    [
        "corpsu: {inputs: crawl}",
        "posttrain: {dpo: {betta: 0.1}}",
        "posttrain: {by_round: {3: {dpo: {variants: [{betta: 0.1}]}}}}",
        "posttrain: {skip: dop}",
        "posttrain: {control: perhaps}",
        "pretrain: small",
        "pretrain: {initial: {tokens: 2 billion}}",
        "engine: {workers: 0}",
        "corpus: {quality: {top: 30}}",
        "corpus: {filters: [{function: a.py:f, minimum: 1}]}",
    ],
)
def test_a_mistake_is_marked(editor, tmp_path, text):
    (tmp_path / "recipe.yaml").write_text(text)
    with pytest.raises(UserError):
        load_recipe(tmp_path)
    assert complaints(editor, text)


def test_a_setting_has_its_meaning_and_its_default():
    weight = json_schema()["$defs"]["Dpo"]["properties"]["nll_weight"]
    assert weight["default"] == 0.2 and weight["description"].startswith("The weight of the chosen response")


def test_init_points_editors_to_the_present_schema(herder, tmp_path):
    herder("init", "mine")
    first, _, rest = (tmp_path / "mine" / "recipe.yaml").read_text("utf-8").partition("\n")
    name = first.removeprefix("# yaml-language-server: $schema=")
    assert json.loads((tmp_path / "mine" / name).read_text("utf-8")) == json_schema()
    assert rest == (PRESETS / "quickstart.yaml").read_text("utf-8")
