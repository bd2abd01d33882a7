"""How many characters of each language a tokenizer fits in a token."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from ...core.lots import lots
from ...core.parquet import open_table
from .encode import characters_per_token, totals
from .encoder import Encoder

DOCUMENTS = 1000


def measure(tokenizer: Path, documents: Sequence[Path], languages: Counter[str]) -> dict[str, float]:
    """On about `DOCUMENTS` of each language, from the end of the lots that training's sample takes last."""
    encoder, characters, tokens = Encoder(tokenizer), Counter[str](), Counter[str]()
    for path in documents:
        with open_table(path) as file:
            for batch in file.iter_batches(1024, columns=["id", "language", "text"]):
                shares = np.array([DOCUMENTS / languages[name] for name in batch["language"].to_pylist()])
                if len(batch := batch.filter(1 - lots(batch["id"].to_pylist()) <= shares)):
                    characters.update(totals(batch["language"], pc.utf8_length(batch["text"]).to_numpy()))
                    tokens.update(totals(batch["language"], encoder.encode(batch["text"])[1]))
    return characters_per_token(characters, tokens)
