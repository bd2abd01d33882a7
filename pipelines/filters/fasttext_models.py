"""fastText files, loaded once in each process."""

import shutil
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...core.artifacts import Draft, Outcome, Step, ensure
from ...core.errors import UserError
from ...core.files import File, open_file
from ...core.storage import local_copy
from ..engine.worker import loading


@lru_cache(4)
@loading()
def load_fasttext(file: File, artifacts: Path) -> Any:
    import fasttext

    def download(draft: Draft) -> Outcome:
        with open_file(file) as remote, (draft.path / "model").open("wb") as local:
            shutil.copyfileobj(remote, local)
        return {}

    step = Step("download", 1, inputs={"file": file.fingerprint})
    path = local_copy(ensure(artifacts, step, download).path / "model") if "://" in file.path else file.path
    try:
        return fasttext.load_model(str(path))
    except ValueError:
        raise UserError(f"{file.name} is not a fastText model.") from None
