"""The steps by which a model came about, back to its data. An output keeps them in its manifest."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .artifacts import MANIFEST, Artifact, Source
from .records.rows import texts_in
from .storage import read_json
from .workspace import Visit

Entry = dict[str, Any]
PARTS = ("model", "adapter", "tokens")
MEASURES = ("steps", "tokens", "labelled_by", "written_by", "accuracy")


def entry_for(title: str, manifest: dict[str, Any]) -> Entry:
    metrics = manifest.get("metrics", {})
    entry = {
        "step": title,
        "key": manifest.get("key") or manifest.get("model"),
        "inputs": list(dict.fromkeys(key.partition("/")[0] for key in texts_in(manifest.get("inputs")))),
        "rows": manifest.get("counts", {}).get("kept"),
        "files": manifest.get("sources") or dict.fromkeys(metrics.get("sources", {})),
        **{name: metrics.get(name) for name in MEASURES},
    }
    return {name: value for name, value in entry.items() if value not in (None, {}, [])}


def manifest_beside(source: Source) -> dict[str, Any]:
    """Of the output that this model or these tokens are a part of. Empty if herder did not make them."""
    path = Path(source.path)
    if source.revision or path.name not in PARTS or not (path.parent / MANIFEST).is_file():
        return {}
    try:
        manifest = read_json(path.parent / MANIFEST)
        own = {name: size for name, size in manifest["files"].items() if name.startswith(f"{path.name}/")}
        return manifest if own and all((path.parent / name).stat().st_size == own[name] for name in own) else {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):  # Other tools write files of that name too.
        return {}


def origin(source: Source) -> list[Entry]:
    """The lineage of what came from outside the workspace, as far as it is known."""
    path, manifest = Path(source.path), manifest_beside(source)
    if path.name == "tokens" and (corpus := manifest.get("corpus")):  # A whole recipe's lineage is its model's.
        manifest = {"stage": "corpus", "metrics": corpus} | corpus
    earlier = manifest.get("lineage") or ([entry_for(manifest["stage"], manifest)] if manifest else [])
    name = source.path if source.revision else (path.parent if manifest else path).name
    given = {"step": "given", "key": source.key, "name": name, "inputs": [entry["key"] for entry in earlier[-1:]]}
    return [*earlier, given | ({"revision": source.revision} if source.revision else {})]


def trace(visits: Sequence[Visit], result: Artifact, given: Sequence[Source | None]) -> list[Entry]:
    """All that `result` depends on, oldest first, of the steps visited and of what was `given` to them."""
    entries = [entry for source in given if source for entry in origin(source)]
    entries += [entry_for(visit.title, visit.artifact.manifest) for visit in visits]
    by_key: dict[str, Entry] = {}
    for entry in entries:
        by_key.setdefault(entry["key"], entry)
    needed = {result.key}
    for key, entry in reversed(by_key.items()):
        if key in needed:
            needed.update(entry.get("inputs", []))
    return [entry for key, entry in by_key.items() if key in needed]
