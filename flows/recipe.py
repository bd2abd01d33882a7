"""A whole recipe: corpus → pretraining → post-training, or whichever parts it has."""

from dataclasses import dataclass, field

from ..core.artifacts import Artifact, Source
from ..core.errors import UserError
from ..core.inputs import find_model
from ..core.recipe.mix import Tokenizer
from ..core.recipe.pretrain import Pretrain
from ..core.recipe.schema import Recipe
from ..core.workspace import Workspace
from ..models.pretrain.stages import pretrain
from ..pipelines.stages import curate
from ..pipelines.tokens.stages import make_tokenizer, tokenize, weigh_mix
from .posttrain import PostTraining, gather_data, post_train


@dataclass
class Result:
    corpus: Artifact | None = None
    tokens: Artifact | None = None
    mix: Artifact | None = None
    pretraining: list[Artifact] = field(default_factory=list)
    post_training: PostTraining | None = None

    @property
    def model(self) -> Artifact | None:
        if self.post_training:
            return self.post_training.ranking[0].policy
        return self.pretraining[-1] if self.pretraining else None


def build_corpus(workspace: Workspace, recipe: Recipe) -> tuple[Artifact, Artifact | None]:
    assert recipe.corpus
    if recipe.tokenizer and recipe.tokenizer.name:
        find_model(recipe.tokenizer.name, "tokenizer")  # A wrong name should not wait for the corpus.
    corpus, tokens = curate(workspace, recipe.corpus), None
    if recipe.tokenizer or recipe.pretrain:
        tokens = tokenize(workspace, corpus, make_tokenizer(workspace, recipe.tokenizer or Tokenizer(), corpus))
    workspace.stop_services()
    return corpus, tokens


def pretraining(workspace: Workspace, recipe: Recipe, tokens: Source, mix: Artifact) -> list[Artifact]:
    last_mix = weigh_mix(workspace, recipe.mix, tokens, annealing=True) if recipe.mix.annealing else mix
    return pretrain(workspace, recipe.pretrain or Pretrain(), tokens, mix, last_mix, recipe.mix.max_epochs, recipe.seed)


def follow_recipe(workspace: Workspace, recipe: Recipe) -> Result:
    if needs := recipe.needs():
        raise UserError("\n  ".join(["The recipe still needs", *needs]))
    result, post = Result(), recipe.posttrain
    # A bad row in a file of dialogs should not come to light after pretraining.
    data = workspace.flow("data", gather_data, post) if post else None
    base = find_model(post.model) if post and post.model else None
    if recipe.corpus:
        result.corpus, result.tokens = workspace.flow("corpus", build_corpus, recipe)
    if result.tokens:
        result.mix = weigh_mix(workspace, recipe.mix, tokens := result.tokens.part("tokens"))
        if recipe.pretrain:
            result.pretraining = workspace.flow("pretraining", pretraining, recipe, tokens, result.mix)
            base = result.pretraining[-1].model
    if post and data and base:
        result.post_training = post_train(workspace, post, data, base, recipe.seed)
    return result
