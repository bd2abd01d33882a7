"""What a table's cell holds: a name, a list as some program printed it, or a sign that there is no number."""

import ast
import json
import re
from itertools import islice
from typing import Any

from pydantic_core import from_json

NO_NUMBER = {"", "nan", "n/a", "na", "null", "none", "-", "–", "—", "#n/a", "#div/0!", "#num!", "#ref!", "#value!"}
PIECE = re.compile(r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|array\(|,\s*+dtype=[^)]*|[\w.+-]+|\S""", re.DOTALL)
NUMPY_WORDS = {"array(": "(", "nan": "None"}
MAX_PIECES = 200_000


def snake_case(words: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(words).strip().lower())


def parse_cell(text: str) -> Any:
    """JSON, or a list or dictionary as pandas and `datasets` print it into a CSV. Raises ValueError."""
    try:
        return from_json(text.encode())
    except ValueError as error:
        if not text.lstrip().startswith(("[", "{")):
            raise
        try:
            # By way of JSON, so that tuples become lists, and NumPy's "..." for what it left out is refused.
            return json.loads(json.dumps(ast.literal_eval(_as_python(text))))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise error from None


def _as_python(text: str) -> str:
    """NumPy puts no commas between items, and Python would read `['a' 'b']` as `['ab']`."""
    pieces = ["("]
    for match in islice(PIECE.finditer(text), MAX_PIECES):
        piece = NUMPY_WORDS.get(match[0], match[0])
        if piece[0] == "," and "dtype=" in piece:
            continue
        if pieces[-1][0] not in "[{(,:" and piece[0] not in "]}),:":
            pieces.append(",")
        pieces.append(piece)
    return "".join([*pieces, ")"])
