"""The stages from documents to a mix of tokens."""

from pathlib import Path

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.errors import UserError
from ...core.inputs import find_model
from ...core.recipe.mix import Mix, Tokenizer
from ...core.workspace import Workspace
from ..jobs import Jobs


def make_tokenizer(workspace: Workspace, config: Tokenizer, corpus: Artifact) -> Artifact:
    """Train one on the corpus, unless the settings name one."""
    named = find_model(config.name, "tokenizer") if config.name else None

    def work(draft: Draft) -> Outcome:
        from .tokenizer import adopt, train

        folder = draft.path / "tokenizer"
        return (
            adopt(named, folder)
            if named
            else train(corpus.path / "documents", corpus.metrics["text_bytes"], config, folder)
        )

    settings, inputs = ({}, {"tokenizer": named.key}) if named else (config.keyed(), {"documents": corpus.key})
    return workspace.build("tokenizer", Step("tokenizer", 1, settings, inputs), work)


def tokenize(workspace: Workspace, corpus: Artifact, tokenizer: Artifact) -> Artifact:
    def work(draft: Draft) -> Outcome:
        from . import encode

        outcome = encode.run(Jobs(workspace, draft), corpus.path / "documents", tokenizer.part("tokenizer"))
        return outcome | {"metrics": outcome["metrics"] | tokenizer.metrics}

    return workspace.build(
        "tokens", Step("tokens", 1, inputs={"documents": corpus.key, "tokenizer": tokenizer.key}), work
    )


def weigh_mix(workspace: Workspace, config: Mix, tokens: Source, annealing: bool = False) -> Artifact:
    """Each domain's share of training, and the tokens that it has once validation documents are set aside."""
    own = annealing and bool(config.annealing)
    wanted: dict[str, float] = {name: w for name, w in (config.annealing if own else config.weights).items() if w}

    def work(draft: Draft) -> Outcome:
        from ...core.mix import Shards

        shards = Shards(Path(tokens.path), config.validation)
        supply, held_out = (
            {domain: int(documents["length"].sum(dtype="i8")) for domain, documents in side.items()}
            for side in (shards.train, shards.validation)
        )
        if missing := [domain for domain in wanted or ["any domain"] * (not supply) if domain not in supply]:
            raise UserError(
                f"mix.{'annealing' if own else 'weights'} asks for {', '.join(missing)}, but the corpus has no such "
                f"tokens to train on. It has: {', '.join(f'{n:,} of {d}' for d, n in supply.items()) or 'none'}."
            )
        shares = wanted or supply
        weights = {domain: share / sum(shares.values()) for domain, share in shares.items()}
        return {"metrics": {"weights": weights, "tokens": supply, "validation_tokens": held_out}}

    step = Step("mix", 1, {"weights": wanted, "validation": config.validation}, {"tokens": tokens.key})
    return workspace.build("annealing mix" if annealing else "mix", step, work)
