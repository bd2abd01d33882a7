"""A whole recipe: corpus → pretraining → post-training, or whichever parts it has."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field

from ..core.artifacts import Artifact, Source
from ..core.inputs import find_model, find_tokens
from ..core.recipe.schema import Recipe
from ..core.storage import local_copy, place
from ..core.workspace import Visit, Workspace
from ..pipelines.stages import curate
from ..pipelines.tokens.stages import Pinned, find_tokenizer, make_tokenizer, tokenize
from .following import as_it_stands
from .mixes import Mixes, describe_corpus, make_mixes
from .posttrain.data import gather_data
from .posttrain.rounds import post_train
from .posttrain.state import PostTraining
from .pretrain import pretraining, tokenizer_of
from .versions.shelf import Shelf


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
    """Models and tokens from outside the workspace."""

    @property
    def model(self) -> Artifact | None:
        if self.post_training:
            return self.post_training.best.policy.artifact
        return self.pretraining[-1] if self.pretraining else None

    @property
    def tokenizer(self) -> Artifact | None:
        return next((visit.artifact for visit in self.visits if visit.step.stage == "tokenizer"), None)

    def corpus_alone(self) -> "Result":
        return Result(self.corpus, self.tokens, self.mixes, self.card, visits=self.visits)


def pinned_tokenizer(recipe: Recipe) -> Pinned | None:
    """That of the last version, so that a token means the same in every version."""
    last = Shelf(place(recipe.publish.to)).latest() if recipe.publish and recipe.publish.to else None
    if not (last and last.about["tokenizer"]):
        return None
    return Pinned(folder=last.path / "tokens" / "tokenizer", **last.about["tokenizer"])


def build_corpus(
    workspace: Workspace, recipe: Recipe, only: Container[str] | None = None
) -> tuple[Artifact, Artifact | None]:
    assert recipe.corpus
    if (tokenizer := tokenizer_of(recipe)).name:
        find_tokenizer(tokenizer.name)  # A wrong name should not wait for the corpus.
    corpus, tokens = curate(workspace, recipe.corpus, only), None
    if recipe.tokenizer or recipe.pretrain:
        tokens = tokenize(workspace, corpus, make_tokenizer(workspace, tokenizer, corpus, pinned_tokenizer(recipe)))
    workspace.stop_services()
    return corpus, tokens


def follow_recipe(
    workspace: Workspace,
    recipe: Recipe,
    only: Container[str] | None = None,
    on_corpus: Callable[[Result], None] | None = None,
) -> Result:
    """`only` holds the paths of the input files to take. `on_corpus` is called before anything is trained."""
    recipe = as_it_stands(recipe)
    recipe.require_all()
    result, post = Result(visits=workspace.visits), recipe.posttrain
    # A bad row in a file of dialogs should not come to light after pretraining.
    data = workspace.flow("data", gather_data, recipe) if post else None
    base = find_model(post.model) if post and post.model else None
    result.given = list(filter(None, [base, *(own.reward_model for own in (data.rounds if data else []))]))
    tokens = find_tokens(local_copy(place(recipe.follow.corpus) / "tokens")) if recipe.follow.corpus else None
    result.given += [tokens] if tokens else []
    if recipe.corpus:
        result.corpus, result.tokens = workspace.flow("corpus", build_corpus, recipe, only)
        tokens = result.tokens.part("tokens") if result.tokens else None
    if tokens:
        result.mixes = make_mixes(workspace, recipe.mix, recipe.pretrain, tokens)
    if result.corpus:
        result.card = describe_corpus(workspace, result.corpus, result.tokens, result.mixes)
        if on_corpus:
            on_corpus(result.corpus_alone())
    if recipe.pretrain and tokens and result.mixes:
        result.pretraining = workspace.flow("pretraining", pretraining, recipe, tokens, result.mixes)
        base = result.pretraining[-1].model
        result.given += [find_model(recipe.pretrain.start)] if recipe.pretrain.start else []
    if post and data and base:
        result.post_training = post_train(workspace, post, data, base, recipe.seed)
    return result
