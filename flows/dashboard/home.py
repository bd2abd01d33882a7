"""Where Prefect keeps its database. SQLite is not safe on a network's disk."""

import getpass
import os
import tempfile
from pathlib import Path

import psutil

from ...core.artifacts import digest
from ...core.errors import UserError
from ...core.storage import local_side, user_cache
from .database import DATABASE, copy_database

SHARED = ("nfs", "cifs", "smb", "lustre", "gpfs", "ceph", "beegfs", "panfs", "wekafs", "afs", "9p", "virtiofs", "fuse.")


def is_shared(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    # Of several mounts on one folder, the last hides the others.
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype.startswith(SHARED) if mounts else False


def local_folder() -> Path:
    """On a cluster the user's cache is often shared too."""
    if not is_shared(user_cache()):
        return user_cache()
    folder = Path(tempfile.gettempdir(), f"herder-{getpass.getuser()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise UserError(f"{folder} is another user's. Set PREFECT_HOME to a folder on this machine's own disk.")
    return folder


def prefect_home(workspace: Path) -> Path:
    usual = local_side(workspace) / "prefect"
    if named := os.environ.get("PREFECT_HOME"):
        return Path(named).expanduser()
    if not is_shared(usual):
        return usual
    home = local_folder() / f"prefect-{digest(str(usual.resolve()))}"
    # A workspace that was moved to a shared disk brings its history along.
    if (usual / DATABASE).exists() and not (home / DATABASE).exists():
        copy_database(usual / DATABASE, home / DATABASE)
    return home
