"""A whole recipe: corpus → pretraining → post-training, or whichever parts it has."""

from dataclasses import dataclass, field

from ..core.artifacts import Artifact, Source
from ..core.errors import UserError
from ..core.inputs import find_model
from ..core.recipe.schema import Recipe
from ..core.workspace import Visit, Workspace
from ..pipelines.stages import curate
from ..pipelines.tokens.stages import find_tokenizer, make_tokenizer, tokenize
from .mixes import Mixes, describe_corpus, make_mixes
from .posttrain.data import gather_data
from .posttrain.rounds import post_train
from .posttrain.state import PostTraining
from .pretrain import pretraining, tokenizer_of


@dataclass
class Result:
    corpus: Artifact | None = None
    tokens: Artifact | None = None
    mixes: Mixes | None = None
    card: Artifact | None = None
    pretraining: list[Artifact] = field(default_factory=list)
    post_training: PostTraining | None = None
    visits: list[Visit] = field(default_factory=list)
    given: list[Source] = field(default_factory=list)
    """Models from outside the workspace."""

    @property
    def model(self) -> Artifact | None:
        if self.post_training:
            return self.post_training.best.policy.artifact
        return self.pretraining[-1] if self.pretraining else None


def build_corpus(workspace: Workspace, recipe: Recipe) -> tuple[Artifact, Artifact | None]:
    assert recipe.corpus
    if (tokenizer := tokenizer_of(recipe)).name:
        find_tokenizer(tokenizer.name)  # A wrong name should not wait for the corpus.
    corpus, tokens = curate(workspace, recipe.corpus), None
    if recipe.tokenizer or recipe.pretrain:
        tokens = tokenize(workspace, corpus, make_tokenizer(workspace, tokenizer, corpus))
    workspace.stop_services()
    return corpus, tokens


def follow_recipe(workspace: Workspace, recipe: Recipe) -> Result:
    if needs := recipe.needs():
        raise UserError("\n  ".join(["The recipe still needs", *needs]))
    result, post = Result(visits=workspace.visits), recipe.posttrain
    # A bad row in a file of dialogs should not come to light after pretraining.
    data = workspace.flow("data", gather_data, recipe) if post else None
    base = find_model(post.model) if post and post.model else None
    result.given = list(filter(None, [base, *(own.reward_model for own in (data.rounds if data else []))]))
    if recipe.corpus:
        result.corpus, result.tokens = workspace.flow("corpus", build_corpus, recipe)
        if result.tokens:
            result.mixes = make_mixes(workspace, recipe.mix, recipe.pretrain, result.tokens.part("tokens"))
        result.card = describe_corpus(workspace, result.corpus, result.tokens, result.mixes)
    if recipe.pretrain and result.tokens and result.mixes:
        tokens = result.tokens.part("tokens")
        result.pretraining = workspace.flow("pretraining", pretraining, recipe, tokens, result.mixes)
        base = result.pretraining[-1].model
        result.given += [find_model(recipe.pretrain.start)] if recipe.pretrain.start else []
    if post and data and base:
        result.post_training = post_train(workspace, post, data, base, recipe.seed)
    return result
