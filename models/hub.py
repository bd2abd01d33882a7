"""A model's files, wherever it is kept."""

from pathlib import Path

from ..core.artifacts import Source
from ..core.errors import UserError


def fetched(source: Source, *patterns: str) -> Path:
    """A folder that has these files of the model."""
    if not source.revision:
        return Path(source.path)
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(source.path, revision=source.revision, allow_patterns=list(patterns)))
    except OSError as error:
        raise UserError(f"{source.path} could not be fetched: {str(error).strip().splitlines()[0]}") from None
