"""The documents of an earlier corpus, as parts that are compared with but never dropped."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...core.artifacts import Draft, Outcome, Step, ensure
from ...core.errors import UserError
from ...core.files import File, open_file
from ...core.parquet import read_table, write_table
from ...core.recipe.corpus import MinHash
from ..arrays import as_column
from ..shards import QUICK
from ..text.segment import segment
from .fingerprints import method
from .minhash import signatures

BATCH_ROWS = 1000
METHOD = b"herder.minhash"


@dataclass(frozen=True)
class EarlierPart:
    number: int
    documents: File
    ledger: File | None
    """It has the signatures that documents had before lines were removed from them."""
    artifacts: Path

    @property
    def title(self) -> str:
        return f"{self.documents.name} of the earlier corpus"

    def read(self, config: MinHash) -> pa.Table:
        """`id` and `signature`. A document may have two rows."""

        def work(draft: Draft) -> Outcome:
            try:
                tables = [*self.signed(config), *self.signed_before(config)]
            except (pa.ArrowException, KeyError) as error:
                raise UserError(f"{self.title} is not as herder wrote it: {error}") from None
            write_table(draft.path / "signatures.parquet", pa.concat_tables(tables), **QUICK)
            return {}

        inputs = {"documents": self.documents.fingerprint, "ledger": self.ledger and self.ledger.fingerprint}
        step = Step("earlier-signatures", 1, method(config), inputs)
        return read_table(ensure(self.artifacts, step, work).path / "signatures.parquet")

    def signed(self, config: MinHash) -> list[pa.Table]:
        with open_file(self.documents) as stream:
            return [
                pa.table({"id": batch["id"], "signature": as_column(signatures(segment(batch["text"]), config))})
                for batch in pq.ParquetFile(stream).iter_batches(BATCH_ROWS, columns=["id", "text"], use_threads=False)
            ]

    def signed_before(self, config: MinHash) -> list[pa.Table]:
        if not self.ledger:
            return []
        with open_file(self.ledger) as stream:
            file = pq.ParquetFile(stream)
            if json.loads((file.schema_arrow.metadata or {}).get(METHOD, b"null")) != method(config):
                return []
            table = file.read(["id", "signature"], use_threads=False)
        table = table.filter(np.asarray(table["signature"].is_valid()))
        return [pa.table({name: table[name] for name in table.column_names})]
