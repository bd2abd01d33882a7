"""What a recipe takes from outside as it arrives: a published corpus's versions, and batches of labels."""

import re
import sys
from pathlib import Path

from ..core.artifacts import MANIFEST, digest
from ..core.errors import UserError
from ..core.files import File
from ..core.files.search import search
from ..core.inputs import absolute
from ..core.progress import announce
from ..core.recipe.posttrain import Posttrain, Preferences, RoundSettings
from ..core.recipe.schema import Recipe
from ..core.recipe.unattended import Follow, Publish
from ..core.storage import place
from .versions.arrivals import still_arriving
from .versions.shelf import LATEST, Shelf

# batch-10 comes after batch-9.
NUMBER = re.compile(r"\d+")


def latest_corpus(name: str) -> Path | None:
    """`name` is a folder of versions, its `latest`, or one corpus."""
    folder = place(name.rstrip("/").removesuffix(f"/{LATEST}"))
    if (folder / MANIFEST).exists():
        return folder
    return version.path if (version := Shelf(folder).latest()) else None


def label_files(follow: Follow) -> list[File]:
    """A folder in which no batch has arrived yet is no mistake."""
    files = {file.path: file for pattern in follow.labels for file in search(absolute(pattern))}
    return sorted(files.values(), key=lambda file: NUMBER.sub(lambda digits: digits[0].zfill(20), file.name))


def followed(follow: Follow, last: str | None = None) -> str | None:
    """A key that changes when there is something new, or None while there is nothing to run on."""
    corpus, labels = follow.corpus and latest_corpus(follow.corpus), label_files(follow)

    def key(batches: list[File]) -> str | None:
        if (follow.corpus and not corpus) or not (corpus or batches):
            return None
        return digest(str(corpus), [[file.name, file.fingerprint] for file in batches])

    if key(labels) == last:
        return last
    arriving = still_arriving(labels, settle_seconds=0)
    return key([file for file in labels if file not in arriving])


def with_batches(config: Posttrain, batches: list[File]) -> Posttrain:
    """Each batch is the preferences of one round, after the recipe's own rounds."""
    own = config.rounds if "rounds" in config.model_fields_set else 0
    by_round = dict(config.by_round)
    for number, batch in enumerate(batches, own + 1):
        whole = Preferences(files=(batch.path,), per_round=sys.maxsize, sources={})
        # Of the spans that cover a round, the last wins. The zero keeps it apart from the recipe's own.
        by_round[f"0{number}"] = RoundSettings(preferences=whole)
    config = config.model_copy(update={"rounds": own + len(batches), "by_round": by_round})
    if config.prompts or config.preferences.files:
        return config
    if not batches:
        raise UserError("follow.labels has no file yet. The first also gives the prompts, unless posttrain names some.")
    return config.changed_by(RoundSettings(preferences=Preferences(files=(batches[0].path,))))


def as_it_stands(recipe: Recipe, settle: bool = False) -> Recipe:
    """The recipe with what it follows filled in. With `settle`, a batch that is still being written waits."""
    follow = recipe.follow
    if follow.corpus:
        if not (corpus := latest_corpus(follow.corpus)):
            raise UserError(f"follow.corpus: {follow.corpus} holds no corpus, and no version has been published there.")
        recipe = recipe.model_copy(update={"follow": Follow(corpus=str(corpus), labels=follow.labels)})
    if follow.labels and recipe.posttrain:
        batches = label_files(follow)
        for batch in still_arriving(batches, recipe.engine.settle_seconds)[:1] if settle else []:
            announce(batch.name, "is still being written, and waits for the next run")
            batches = batches[: batches.index(batch)]
        done = Follow(corpus=recipe.follow.corpus)
        recipe = recipe.model_copy(update={"follow": done, "posttrain": with_batches(recipe.posttrain, batches)})
    return recipe


def with_shelf(recipe: Recipe, workspace: Path, name: str) -> Recipe:
    """A corpus on a schedule is published without being told to, and a trial never is."""
    publish = recipe.publish or (
        Publish() if recipe.schedule.cron and "publish" not in recipe.model_fields_set else None
    )
    if not (publish and recipe.corpus) or recipe.corpus.limit:
        return recipe.model_copy(update={"publish": None})
    folder = publish.to or str(workspace / "published" / name)
    return recipe.model_copy(update={"publish": publish.model_copy(update={"to": folder})})
