"""A round's preferences, from files, the rule, the judge and people."""

import shlex
from pathlib import Path

from ...core.artifacts import Artifact
from ...core.batches import deal_preferences, join_preferences, rows_of
from ...core.errors import UserError
from ...core.labels.desk import Batch, Desk
from ...core.recipe.posttrain import Labeller
from ...core.storage import file_sizes, local_side
from ...core.workspace import Workspace
from ...models.posttrain import labelling
from .state import PostTraining

BATCHES = 6
PROMPTS = 1000


def collect_preferences(workspace: Workspace, run: PostTraining) -> Artifact:
    labellers = run.settings.labellers
    if len(labellers) == 1:
        return ask(workspace, run, *labellers.popitem())
    parts = []
    # People come last, so that the rest is done when they are.
    for labeller in sorted(labellers, key=lambda name: (name == "people", name)):
        with workspace.titled(labeller):
            parts.append(ask(workspace, run, labeller, labellers[labeller]))
    return join_preferences(workspace, parts)


def ask(workspace: Workspace, run: PostTraining, labeller: Labeller, count: int | None) -> Artifact:
    config, files = run.settings.preferences, run.files
    if labeller == "files":
        assert files.preferences
        # Not the number of rounds: adding a round must leave the earlier ones as they were.
        batches = BATCHES if config.files == run.config.preferences.files else 1
        return deal_preferences(workspace, files.preferences, count, batches, run.number, run.seed)
    models = [best.policy.model for best in run.ranking]
    asking = labelling.Asking(labeller, count or PROMPTS, run.number, run.seed)
    answers = labelling.answer_twice(workspace, config, models, files.prompts, run.data.prompts, asking)
    if labeller == "rule":
        assert run.data.rule
        return labelling.label_by_rule(workspace, answers, run.data.rule)
    pairs = labelling.blind_pairs(workspace, answers)
    if labeller == "judge":
        return labelling.label_by_judge(workspace, pairs, run.config.judge)
    desk = Desk(workspace.root)
    workspace.wait("waiting for labels", Waiting(workspace, desk, pairs, f"round {run.number}"))
    return labelling.label_by_people(workspace, pairs, desk.labels())


class Waiting:
    """Posts the pairs when it is first called, takes up their spreadsheet, and says what is still to be done."""

    def __init__(self, workspace: Workspace, desk: Desk, pairs: Artifact, title: str) -> None:
        self.workspace = workspace
        self.desk = desk
        self.pairs = pairs
        self.title = title
        self.sheet: Path | None = None
        self.seen: object = None
        self.lack: str | None = None

    def __call__(self) -> str | None:
        """It is asked each second, perhaps for days, so it reads only when something has changed."""
        if (present := self.stamp()) != self.seen:
            self.seen = present
            self.lack = self.look()
        return self.lack

    def stamp(self) -> object:
        """The store is only ever added to, so its sizes tell."""
        store = self.desk.store.folder
        sheet = self.sheet.stat() if self.sheet and self.sheet.exists() else None
        return file_sizes(store), file_sizes(local_side(store)), sheet and (sheet.st_size, sheet.st_mtime_ns)

    def look(self) -> str | None:
        pairs = rows_of([self.pairs], "pairs")
        if not (missing := {pair["id"] for pair in pairs} - set(self.desk.labels())):
            return None
        self.sheet = self.sheet or self.desk.post(Batch(self.title, pairs), str(self.workspace.out))
        try:
            self.desk.take_sheet(str(self.sheet))
        except UserError as error:  # It may be half saved, and whoever fills it in can put it right.
            advice = str(error)
        else:
            advice = f"Run `herder annotate {shlex.quote(str(self.workspace.root))}`, or fill in {self.sheet}"
        return f"{len(pairs) - len(missing)} of {len(pairs)} pairs are labelled. {advice}"
