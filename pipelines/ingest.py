"""The first stage: each input split becomes a shard of text, unless an earlier build has made it."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

from ..core.artifacts import Draft, Outcome, Step, ensure
from ..core.files import File
from ..core.recipe.corpus import Corpus
from .jobs import Jobs
from .read import Split, extract_split, plan_splits
from .shards import Ledger, Shard, conclude


def ingest_split(config: Corpus, method: Step, artifacts: Path, stage: Draft, numbered: tuple[int, Split]) -> Any:
    number, split = numbered

    def work(draft: Draft) -> Outcome:
        shutil.rmtree(draft.path)
        draft.path.mkdir()
        report = extract_split(split, config.reading, config.extraction, draft.path)
        return {"counts": report["counts"], "notices": report["damage"]}

    text = ensure(artifacts, Step("text", method.version, method.config, method.inputs | {"split": split.key}), work)
    Ledger.blank(Shard(number, text.counts["kept"], text.key, artifacts, stage.path)).save(stage)
    return text.key, text.counts, text.manifest["notices"]


def run(jobs: Jobs, files: list[File], config: Corpus, method: Step) -> Outcome:
    splits, artifacts = plan_splits(files, config.reading, config.limit), jobs.workspace.artifacts
    found = jobs.run("splits", partial(ingest_split, config, method, artifacts, jobs.draft), list(enumerate(splits)))
    shards = [Shard(n, counts["kept"], key, artifacts, jobs.draft.path) for n, (key, counts, _) in enumerate(found)]
    notices = list(dict.fromkeys(notice for *_, own in found for notice in own))
    return {
        "counts": conclude(jobs.draft, "extraction", shards, [part[1] for part in found], notices),
        "notices": notices,
    }
