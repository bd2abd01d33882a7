import re
from pathlib import Path

import pytest

from herder.cli.parser import COMMANDS
from herder.core.recipe.load import load_recipe
from herder.core.recipe.reference import reference

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_reference_is_that_of_the_schema():
    assert (ROOT / "docs" / "settings.md").read_text("utf-8") == reference()


def test_every_command_is_documented():
    assert set(re.findall(r"^\| `(\w+)", (ROOT / "docs" / "commands.md").read_text("utf-8"), re.M)) == set(COMMANDS)


def links(page):
    """Each as a path, and a heading's anchor or nothing."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in found]


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.+)", prose, re.M)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in links(page) if anchor and anchor not in anchors(path)] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links(PAGES[0])} == set()


def test_the_recipe_for_your_own_data_is_whole_and_is_the_one_shown():
    path = ROOT / "docs" / "examples" / "own-data.yaml"
    assert not load_recipe(path).needs()
    assert path.read_text("utf-8") in (ROOT / "docs" / "own-data.md").read_text("utf-8")
