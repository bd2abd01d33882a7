"""Whether a response ends in the right number or expression."""

import atexit
import json
import re
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

from ...core.dialogs import BadLayout, Row, columns, first_of
from ...core.errors import UserError

ANSWERS = ("final_answer", "answer", "ground_truth", "solution")
FINAL_LINE = re.compile(r"(?m)(?:####|^A:)[ \t]*([-−$(\\.]*\d.*|\S+[ \t]*)$")
CALCULATION = re.compile(r"<<[^<>\n]*>>")
NUMBER = re.compile(r"(\$?-?(?:\d+|\d{1,3}(?:,\d{3})+)?(?:\.\d+)?(?<=\d)%?)\.?(?: [a-z]{3,})?")
# 1.200,5 or 1 200.5, as a spreadsheet may save it.
GROUPED = re.compile(r"(-?\d{1,3}(?:[ \u00a0\u202f]\d{3})+)(?:[.,](\d+))?|(-?\d{1,3}(?:\.\d{3})+),(\d{1,2})")
# 1200,5 is a list to some and a decimal to others.
TWO_WAYS = re.compile(r"\\boxed\{(-?\d+),(\d{1,2})\}")
WORD = re.compile(r"\b(?!sqrt|sin|cos|tan|log|exp)[^\W\d]{3}")
ENDING = 4000
turn = threading.Lock()


def suits(row: Row) -> bool:
    try:
        return bool(read(row))
    except BadLayout:
        return False


def read(row: Row) -> str:
    """The right answer, marked so that the parser takes all of it."""
    if (given := first_of(row, ANSWERS)) is None:
        raise BadLayout(f'"answer" is missing. {columns(row)}')
    text = str(given).strip()
    if "\\boxed" in text:
        return text
    final = (FINAL_LINE.findall(text) or [text])[-1].strip()
    if number := NUMBER.fullmatch(final):
        return number[1]
    if grouped := GROUPED.fullmatch(final):
        whole, fraction = grouped[1] or grouped[3], grouped[2] or grouped[4]
        return re.sub(r"[^-\d]", "", whole) + (f".{fraction}" if fraction else "")
    is_formula = "\\" in final or (re.search(r"[\d+*/^=-]", final) and not WORD.search(final))
    if not is_formula or len(final) > ENDING:
        raise BadLayout(f"the answer {text[-60:]!r} is not a number or a formula, and does not end in #### and one.")
    return f"\\boxed{{{final.strip('$')}}}"


def score(row: Row, response: str) -> bool:
    ending = CALCULATION.sub("", response[-ENDING:])
    # A heading in Markdown starts with #### too, so only the last line counts, and a box goes before it.
    marked = None if "\\boxed" in ending else FINAL_LINE.search(ending.rstrip().rpartition("\n")[2])
    rights = [right := read(row)]
    if "\\boxed" not in str(first_of(row, ANSWERS)) and (parts := TWO_WAYS.fullmatch(right)):
        rights.append(f"{parts[1]}.{parts[2]}")
    question = json.dumps([rights, marked[1] if marked else ending])
    with turn:
        process, verdict = checker(), ""
        assert process.stdin and process.stdout
        try:
            print(question, file=process.stdin, flush=True)
            verdict = process.stdout.readline()
        finally:
            # It ran out of memory, or we were interrupted and its late verdict would be taken for the next one's.
            if not verdict:
                process.kill()
                checker.cache_clear()
    return verdict.strip() == "True"


@cache
def checker() -> subprocess.Popen[str]:
    """A process of its own, since Math-Verify's time limits work only on a main thread."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("maths_checker.py"))]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, process_group=0)
    atexit.register(process.kill)
    assert process.stdout
    if not process.stdout.readline():
        raise UserError("Math-Verify could not be started. Its error is above.")
    return process
