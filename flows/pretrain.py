"""From tokens to a base model."""

from ..core.artifacts import Artifact, Source
from ..core.recipe.mix import Tokenizer
from ..core.recipe.pretrain import Pretrain
from ..core.recipe.schema import Recipe
from ..core.workspace import Workspace
from ..models.pretrain.stages import pretrain
from .mixes import Mixes, make_mixes


def tokenizer_of(recipe: Recipe) -> Tokenizer:
    """A model to start from brings its own, unless the recipe names one."""
    given, start = recipe.tokenizer or Tokenizer(), recipe.pretrain and recipe.pretrain.start
    return Tokenizer(name=start) if start and not given.name else given


def pretraining(workspace: Workspace, recipe: Recipe, tokens: Source, mix: Artifact | Mixes) -> list[Artifact]:
    """`mix` is that of every phase, or of the first only."""
    config = recipe.pretrain or Pretrain()
    mixes = mix if isinstance(mix, Mixes) else make_mixes(workspace, recipe.mix, config, tokens, mix)
    return pretrain(workspace, config, recipe.mix, tokens, mixes.phases, recipe.seed)
