"""Finding input files, local or remote, and opening them."""

from .access import File, open_file
from .finding import find_files

__all__ = ["File", "find_files", "open_file"]
