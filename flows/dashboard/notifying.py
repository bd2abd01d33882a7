"""Tell people of a failure, through Prefect's notification blocks."""

from collections.abc import Sequence

import prefect.blocks.notifications  # noqa: F401  It registers Prefect's own kinds.
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.exceptions import PrefectException
from prefect.settings import PREFECT_API_URL, temporary_settings

from ...core.errors import UserError
from ...core.progress import announce


def load_block(name: str) -> NotificationBlock:
    try:
        block = Block.load(name)
    except (ValueError, KeyError, PrefectException):
        raise UserError(f"Prefect has no block {name}. Add it on the dashboard's page of blocks.") from None
    if not isinstance(block, NotificationBlock):
        raise UserError(f"The block {name} cannot notify.")
    return block


def notify(blocks: Sequence[str], run: str, cause: str) -> None:
    """A block that fails must not hide the failure that it was to report."""
    for name in blocks:
        try:
            block = load_block(name)
            with block.raise_on_failure():
                block.notify(cause, subject=f"herder: {run} failed")  # type: ignore[unused-coroutine]
        except UserError as error:
            announce("notify", str(error))
        except Exception as error:  # Its message may hold the webhook's address, which is a secret.
            announce("notify", f"{name} could not send its message ({type(error).__name__})")


def notify_at(url: str, blocks: Sequence[str], run: str, cause: str) -> None:
    with temporary_settings({PREFECT_API_URL: url}):
        notify(blocks, run, cause)
