import re
from pathlib import Path

import pytest

from herder.cli.parser import COMMANDS
from herder.core.recipe.load import load_recipe
from herder.core.recipe.reference import reference

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_is_that_of_the_schema():
    assert (ROOT / "docs" / "settings.md").read_text("utf-8") == reference()


def test_every_command_is_documented():
    assert set(re.findall(r"^\| `(\w+)", (ROOT / "docs" / "commands.md").read_text("utf-8"), re.M)) == set(COMMANDS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_recipe_for_your_own_data_is_whole_and_is_the_one_shown():
    path = ROOT / "docs" / "examples" / "own-data.yaml"
    assert not load_recipe(path).needs()
    assert path.read_text("utf-8") in (ROOT / "docs" / "own-data.md").read_text("utf-8")
