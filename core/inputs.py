"""Give keys to what a recipe names: files, models and functions."""

import importlib.util
import os
import sys
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from .artifacts import MANIFEST, Source, digest
from .claims import borrow
from .errors import UserError
from .example import PREFIX, example_data
from .files import File, find_files
from .manifests import refuse_newer
from .storage import file_names, place
from .workspace import Workspace

LISTED_FILES = 100


@dataclass(frozen=True)
class Inputs:
    """Files, some of which an earlier step may still have to make."""

    key: str
    found: list[File]
    awaited: list[str]

    def files(self) -> list[File]:
        return [*self.found, *(find_files(self.awaited) if self.awaited else [])]

    def described(self) -> dict[str, str]:
        """The first files' names and fingerprints, for a model's lineage."""
        return {file.name: file.fingerprint for file in self.files()[:LISTED_FILES]}


def absolute(name: str) -> str:
    return name if "://" in name else str(Path(name).absolute())


def find_inputs(workspace: Workspace, patterns: Sequence[str], only: Container[str] | None = None) -> Inputs:
    """`only` holds the paths of the files to take, where others may be arriving."""
    examples = [example_data(workspace, pattern) for pattern in patterns if pattern.startswith(PREFIX)]
    others = [absolute(p) for p in patterns if not p.startswith(PREFIX)]
    found = without_results(workspace, others, find_files(others)) if others else []
    found = [file for file in found if only is None or file.path in only]
    key = digest([[file.name, file.fingerprint] for file in found], [example.key for example in examples])
    return Inputs(key, found, [example.path for example in examples])


def without_results(workspace: Workspace, patterns: Sequence[str], files: list[File]) -> list[File]:
    """The workspace and the output may lie in a folder of inputs, and a second run must not read the first's."""
    for folder in filter(None, (workspace.out, workspace.root)):
        inside = [pattern for pattern in patterns if lies_in(pattern, folder)]
        if inside and folder == workspace.out:
            raise UserError(f"The results would replace their own input, {inside[0]}. Name another folder for them.")
        if not inside:
            files = [file for file in files if not lies_in(file.path, folder)]
    return files


def lies_in(name: str, folder: Path) -> bool:
    return (os.path.abspath(name) + os.sep).startswith(os.path.abspath(str(folder)) + os.sep)


def find_file(name: str) -> File:
    found = find_files([absolute(name)])
    if len(found) > 1:
        raise UserError(f"{name} should be one file, but matches {len(found)}.")
    return found[0]


def find_corpus(workspace: Workspace, name: str) -> list[tuple[File, File | None]]:
    """The files of an earlier corpus's documents, each with its ledger if it has one."""
    if not ((folder := place(name)) / MANIFEST).exists() or not file_names(folder / "documents"):
        raise UserError(f"{name} is not a corpus that herder wrote. `herder extract` makes one of any documents.")
    refuse_newer(folder)
    if folder == workspace.out:
        raise UserError(f"The results would replace {name}, which they are compared with. Name another folder.")
    ledgers = find_files([str(folder / "ledger")]) if file_names(folder / "ledger") else []
    by_name = {file.name: file for file in ledgers}
    return [(file, by_name.get(file.name)) for file in find_files([str(folder / "documents")])]


def find_folder(name: str | Path, part: str) -> Source:
    """A folder, or the `part` of it if it is the output of a stage."""
    path = Path(name).absolute()
    if part == "tokenizer" and (path / "tokens").is_dir():
        path /= "tokens"
    path = path / part if (path / part).is_dir() else path
    if not path.exists():
        raise UserError(f"{name} does not exist.")
    refuse_newer(path)
    borrow(path)
    files = [path] if path.is_file() else sorted(p for p in path.iterdir() if p.is_file() and p.name[0] != ".")
    if not files:
        raise UserError(f"{name} holds no {part}.")
    return Source(str(path), digest([[file.name, file.fingerprint] for file in find_files(list(map(str, files)))]))


def find_tokens(name: str | Path) -> Source:
    source = find_folder(name, "tokens")
    if not Path(source.path, "tokenizer").is_dir() or not any(Path(source.path).glob("*.idx")):
        raise UserError(f"{name} holds no token shards. `herder corpus --tokenizer` writes them.")
    vocabulary = find_folder(source.path, "tokenizer")
    return Source(source.path, digest(source.key, vocabulary.key))


def find_model(name: str | Path, part: str = "model") -> Source:
    """A local model or tokenizer, or one on the hub, pinned to its present commit."""
    needed = "config.json" if part == "model" else "tokenizer.json"
    if Path(name).exists() or Path(name).is_absolute():
        source = find_folder(name, part)
        if not ((Path(source.path) / needed).is_file() or (part != "model" and source.path.endswith(".json"))):
            raise UserError(f"{name} is not a {part}: it has no {needed}.")
        return source
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    try:
        commit = Path(hf_hub_download(str(name), needed)).parent.name
    except HFValidationError:
        raise UserError(f'"{name}" is not a folder, nor could it be a name on the Hugging Face hub.') from None
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(
            f'"{name}" is not a folder, and the Hugging Face hub has no such {part} for us: {cause}'
        ) from None
    return Source(str(name), digest(str(name), commit), commit)


@dataclass(frozen=True)
class Function:
    """A user's function, keyed by the source of its file."""

    name: str
    key: str
    call: Callable[..., Any]


def find_function(name: str) -> Function:
    where, _, attribute = name.rpartition(":")
    if not where:
        raise UserError(f'"{name}" should name a function, as file.py:name or package.module:name.')
    try:
        if where.endswith(".py"):
            module = import_file(Path(where).absolute(), Path(where).read_bytes())
        else:
            module = importlib.import_module(where)
        source = Path(module.__file__ or "").read_bytes()
    except Exception as error:
        raise UserError(f"{where} could not be imported: {type(error).__name__}: {error}") from None
    if not callable(function := getattr(module, attribute, None)):
        raise UserError(f'{where} has no function "{attribute}".')
    return Function(f"{Path(where).name}:{attribute}", digest(source.hex(), attribute), function)


@cache
def import_file(path: Path, source: bytes) -> Any:
    name = f"herder_user_{digest(source.hex())}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Not the loader: it trusts a .pyc whose source has the same size and second, and the key covers these bytes.
    exec(compile(source, path, "exec"), module.__dict__)
    return module
