"""The presets' data, which any recipe can name, such as `example://crawl`."""

import platform
from pathlib import Path

from ..artifacts import Draft, Outcome, Source, Step, digest
from ..errors import UserError
from ..jsonl import write_jsonl
from ..workspace import Workspace
from . import instructions, task

PREFIX = "example://"
ROWS = {
    "dialogs": task.dialogs,
    "prompts": task.prompts,
    "answers": instructions.dialogs,
    "instructions": instructions.prompts,
}
FILES = {"crawl": "crawl"} | {name: f"{name}.jsonl" for name in ROWS}


def example_data(workspace: Workspace, pattern: str) -> Source:
    name = pattern.removeprefix(PREFIX)
    if name not in FILES:
        raise UserError(f"There is no {pattern}. The examples are {', '.join(PREFIX + name for name in FILES)}.")

    def work(draft: Draft) -> Outcome:
        from . import crawl

        if name == "crawl":
            crawl.write_crawl(draft.path / FILES[name])
        else:
            write_jsonl(draft.path / FILES[name], ROWS[name]())
        return {}

    sources = sorted(path for path in Path(__file__).parent.iterdir() if path.suffix in (".py", ".json"))
    inputs = {"source": digest([path.read_text("utf-8") for path in sources]), "python": platform.python_version()}
    return workspace.build(f"example {name}", Step("example", 1, {"name": name}, inputs), work).part(FILES[name])
