"""Find what each task file is, and check all of it before any model is loaded."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import PurePosixPath

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.dialogs import BadLayout, Row, columns, read_prompt
from ...core.documents import tally
from ...core.errors import UserError
from ...core.files import File
from ...core.files.formats import Format, without_compression
from ...core.files.text import read_text
from ...core.imports import NOTICES, import_prompts, read_all
from ...core.inputs import Inputs, find_file, find_inputs
from ...core.jsonl import write_jsonl
from ...core.recipe.evaluation import Eval
from ...core.records.reading import read_rows, tables_among
from ...core.records.rows import BadRow
from ...core.workspace import Workspace
from ..verify.sandbox import require_sandbox
from .layouts import kind_of, read_example

NEEDLE, POOLED, ROWS = "needle", "prompts", "rows.jsonl"
PASSAGE = 4000
"""Characters. Perplexity is reported for each, so that models with different tokenizers can be compared."""
TEXT_BYTES, FIRST_ROWS = 1 << 26, 100


@dataclass(frozen=True)
class Task:
    name: str
    kind: str
    imported: Artifact | None
    rows: Source | None
    """For the needle, its haystack."""
    examples: Source | None = None
    """The rows from which solved examples are drawn."""
    limit: int | None = None


def first_rows(file: File) -> list[Row]:
    return [row.values for row in islice(read_rows(file), FIRST_ROWS) if not isinstance(row, BadRow)]


def detect(file: File) -> str | None:
    if file.form.format == Format.TEXT:
        return "perplexity"
    return next(filter(None, map(kind_of, first_rows(file))), None)


def holds_prompts(file: File) -> bool:
    """A file of no known layout counts too, so that it gets the prompt reader's error."""
    if file.form.format == Format.TEXT:
        return False
    with suppress(BadLayout):
        return all(map(read_prompt, first_rows(file)[:1]))
    return detect(file) in (None, "prompts")


def unknown(row: Row) -> Row:
    raise BadLayout(f"this is no layout that herder evaluates. docs/evaluation.md lists them. {columns(row)}")


def import_task(workspace: Workspace, file: File, kind: str | None, limit: int | None, skip: bool) -> Artifact:
    def work(draft: Draft) -> Outcome:
        if kind == "perplexity" and file.form.format == Format.TEXT:
            rows, faults = [{"text": read_text(file, TEXT_BYTES)[: limit and limit * PASSAGE]}], list[str]()
        else:
            read = partial(read_example, kind) if kind else unknown
            rows, faults = read_all(Inputs(file.fingerprint, [file], []), read, limit, skip)
        if not (kept := [row for row in rows if kind != "perplexity" or row["text"].strip()]):
            raise UserError(f"There is no text in {file.name}.")
        write_jsonl(draft.path / ROWS, kept)
        counts = tally(len(kept), {"bad_row": len(faults), "empty": len(rows) - len(kept)})
        return {"counts": counts, "notices": faults[:NOTICES]}

    step = Step("task", 2, {"kind": kind, "limit": limit, "skip": skip}, {"file": file.fingerprint})
    return workspace.build(f"read {file.name}", step, work)


def task_names(files: Sequence[File]) -> list[str]:
    stems = [PurePosixPath(without_compression(file.name)).stem for file in files]
    taken = Counter([*stems, NEEDLE, POOLED])
    return [stem if taken[stem] == 1 else file.name.replace("/", "-") for stem, file in zip(stems, files, strict=True)]


def find_tasks(
    workspace: Workspace,
    config: Eval,
    patterns: Sequence[str],
    limit: int | None = None,
    skip: bool = False,
    pool: bool = False,
) -> list[Task]:
    """A task for each file. With `pool`, all files that hold prompts make one, for a rule or a reward model."""
    files = tables_among(find_inputs(workspace, [name for name in patterns if name != NEEDLE]).files())
    tasks = []
    if pooled := [file for file in files if pool and holds_prompts(file)]:
        prompts = import_prompts(workspace, [file.path for file in pooled], limit=limit, skip=skip)
        tasks.append(Task(POOLED, "prompts", prompts, prompts.part("train.jsonl")))
    files = [file for file in files if file not in pooled]
    for name, file in zip(task_names(files), files, strict=True):
        if (kind := config.kind or detect(file)) == "code":
            require_sandbox()
        imported, examples = import_task(workspace, file, kind, limit, skip), None
        if config.shots != 0 and kind in ("math", "code", *(("choice", "cloze") if config.shots else ())):
            source = find_file(config.examples) if config.examples else file
            examples = import_task(workspace, source, kind, None, skip or source is file).part(ROWS)
        tasks.append(Task(name, str(kind), imported, imported.part(ROWS), examples, limit))
    if NEEDLE in patterns:
        straw = config.needle.haystack
        haystack = import_task(workspace, find_file(straw), "perplexity", None, skip).part(ROWS) if straw else None
        tasks.append(Task(NEEDLE, NEEDLE, None, haystack, limit=limit))
    return tasks
