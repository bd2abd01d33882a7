"""Make Prefect's database. Its migrations take 5 s, so a copy of the empty one is kept for the next workspace."""

import shutil
import sqlite3
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

from ...core.storage import atomically, user_cache

DATABASE, UNFINISHED = "prefect.db", "creating"


def copy_database(source: Path, target: Path) -> None:
    with atomically(target) as partial, closing(sqlite3.connect(source)) as database:
        database.execute("vacuum into ?", [str(partial)])


async def create_database(home: Path) -> None:
    from prefect.server.database import provide_database_interface

    database, unfinished = home / DATABASE, home / UNFINISHED
    empty = user_cache() / f"prefect-{version('prefect')}.db"
    if database.exists() and not unfinished.exists():
        return
    # One that was cut off while its tables were being made has no history, and cannot be migrated.
    unfinished.touch()
    for path in home.glob(f"{DATABASE}*"):
        path.unlink()
    if empty.exists():
        shutil.copyfile(empty, database)
    else:
        await provide_database_interface().create_db()
        if database.exists():  # The user's settings may name another database.
            with suppress(OSError, sqlite3.Error):  # The cache may be read-only.
                copy_database(database, empty)
    unfinished.unlink()
