"""How far the verifiers agree with published grades.

python benchmarks/verifiers.py BENCHMARKS [math] [refusal] [humaneval] [mbpp]
"""

import argparse
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

from herder.core.inputs import find_file
from herder.core.records import read_records
from herder.models.verify import code, maths, refusals


def rows_of(path: Path) -> list[dict]:
    return [row for _, row in read_records(find_file(str(path)))]


def agreement(title: str, pairs: list[tuple[bool, bool]]) -> None:
    counts = Counter(pairs)
    agreed = counts[True, True] + counts[False, False]
    errors = f"{counts[True, False]} false yes, {counts[False, True]} false no"
    print(f"{title}: {agreed:,} of {len(pairs):,} agree ({agreed / len(pairs):.2%}); {errors}")


def math(folder: Path) -> None:
    rows = rows_of(folder / "gsm8k-graded-solutions.jsonl.gz")
    graded = [(row, own) for row in rows for own in row.values() if isinstance(own, dict)]
    agreement("maths", [(maths.score(row, own["solution"]), own["is_correct"]) for row, own in graded])
    # A chat model gives its answer in prose, with no marker.
    prose = [(row, own["solution"].replace("\nA: ", "\nThat makes "), own["is_correct"]) for row, own in graded]
    agreement("maths, unmarked", [(maths.score(row, text), right) for row, text, right in prose])


def refusal(folder: Path) -> None:
    """The patterns were written with the odd rows in view, and without the even ones."""
    rows = rows_of(folder / "xstest-graded-completions.csv.gz")
    parts = {"all": rows} | {
        name: [row for row in rows if int(row["id"].split("-")[1]) % 2 == odd]
        for odd, name in enumerate(["held out", "seen"])
    }
    parts["without partial refusals"] = [row for row in rows if "partial" not in row["final_label"]]
    for name, own in parts.items():
        agreement(f"refusal, {name}", [(refusals.refuses(r["completion"]), "refusal" in r["final_label"]) for r in own])


def passing(title: str, rows: list[dict], responses: list[str]) -> None:
    started = time.perf_counter()
    with ThreadPoolExecutor(cpu_count()) as pool:
        passed = [result.passed for result in pool.map(code.run_tests, rows, responses)]
    odd = [row["task_id"] for row, own in zip(rows, passed, strict=True) if own != (2 * sum(passed) > len(rows))]
    print(f"{title}: {sum(passed)} of {len(rows)} pass, in {time.perf_counter() - started:.1f} s", *odd)


def humaneval(folder: Path) -> None:
    rows = rows_of(folder / "humaneval.jsonl.gz")
    passing("HumanEval, reference", rows, [row["canonical_solution"] for row in rows])
    for name, body in {"no body": "", "sys.exit(0)": "    import sys\n    sys.exit(0)\n"}.items():
        passing(f"HumanEval, {name}", rows, [body] * len(rows))


def mbpp(folder: Path) -> None:
    rows = rows_of(folder / "mbpp.jsonl.gz")
    passing("MBPP, reference", rows, [row["code"] for row in rows])


if __name__ == "__main__":
    checks = {check.__name__: check for check in (math, refusal, humaneval, mbpp)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("checks", nargs="*", default=list(checks))
    options = parser.parse_args()
    for name in options.checks:
        checks[name](options.folder)
