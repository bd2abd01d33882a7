"""What a reward model, a judge and an embedding model make of each dialog."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.artifacts import Source
from ...core.dialogs import Row, last_exchange, messages_of
from ...core.errors import UserError
from ...core.tool_messages import transcript
from ..hardware import Hardware
from ..judge.judging import Referee, mark

CHARACTERS_PER_TOKEN = 4
QUESTIONS = {
    "quality": (
        "Grade the assistant's replies for accuracy, for following the user's instructions, and for tone and "
        "presentation. 1 has a serious fault in one of these, 2 has small faults, and 3 has none.",
        (1, 3),
    ),
    "difficulty": (
        "How hard is it to answer the user well? 1 is easy, 2 takes some knowledge or thought, and 3 takes expertise "
        "or several steps of reasoning.",
        (1, 3),
    ),
    "intents": ("Count the distinct things that the user wants done. For more than five, give 5.", (1, 5)),
    "topic": ("What is the user's request about?", (1, 5)),
}


def judge_dialogs(judge: Referee, dialogs: Sequence[Row], topics: Sequence[str], scratch: Path) -> list[Row]:
    """A grade is None where the judge gave none. Only for quality does it see the last reply."""
    grades: list[Row] = [{} for _ in dialogs]
    for name, (instructions, scale) in QUESTIONS.items():
        classes = tuple(topics) if name == "topic" else ()
        if name == "topic" and not classes:
            continue
        rubric = replace(judge.rubric, instructions=instructions, scale=scale, classes=classes)
        shown = [messages_of(own) if name == "quality" else last_exchange(own)["prompt"] for own in dialogs]
        for own, verdict in zip(grades, mark(judge, [(said, None) for said in shown], scratch, rubric), strict=True):
            own[name] = verdict.value
    return grades


def reward_dialogs(reward: Source, dialogs: Sequence[Row], hardware: Hardware) -> list[Row]:
    from ..posttrain.scoring import reward_rows

    return [{"reward": score} for [score] in reward_rows(reward, list(map(last_exchange, dialogs)), hardware)]


def embed_dialogs(source: Source, dialogs: Sequence[Row], hardware: Hardware) -> np.ndarray:
    """Unit vectors. A model reads only so many tokens, so a long dialog is the mean of its start and its end.

    Questions on one long text would otherwise all be the same.
    """
    from sentence_transformers import SentenceTransformer

    try:
        model = SentenceTransformer(source.path, revision=source.revision, device=hardware.device)
    except (OSError, ValueError) as error:
        raise UserError(f"{source.path} could not be loaded for embeddings: {str(error).splitlines()[0]}") from None
    size = CHARACTERS_PER_TOKEN * (model.max_seq_length or 512)
    texts = [transcript([said for said in messages_of(own) if said["role"] != "system"]) for own in dialogs]
    long = [number for number, text in enumerate(texts) if len(text) > size]
    pieces = [text[:size] for text in texts] + [texts[number][-size:] for number in long]
    vectors, ends = np.split(model.encode(pieces, normalize_embeddings=True, show_progress_bar=False), [len(texts)])
    vectors[long] += ends
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
