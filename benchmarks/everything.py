"""Time every command, flow and Python entry point as a whole process, and print the tables of docs/performance.md.

    python benchmarks/everything.py DATA [--only 'classifier *' dedup] [--sizes usual tenfold] [--keep DIR]

DATA is the folder of public data sets that the page describes. Each `cases_*.py` beside this file makes one table.
"""

import argparse
import tempfile
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

from bench import SIZES, Bench, Case
from commands import measured


def cells(case: Case, data: Path, inputs: Path, size: str) -> list[str]:
    with tempfile.TemporaryDirectory(dir=inputs) as folder:
        run = case(Bench(data, inputs, Path(folder), size))
        if not run:
            return [""] * 4
        taken = measured(*run.command, memory=True, cwd=Path(folder))
    return [run.input, f"{taken.seconds:.1f}", f"{taken.cpu_seconds:.1f}", f"{taken.megabytes:,.0f}"]


def print_row(row: list[str]) -> None:
    print("|", " | ".join(row), "|", flush=True)


def print_table(title: str, cases: dict[str, Case], data: Path, inputs: Path, sizes: list[str]) -> None:
    print(f"\n### {title}\n")
    print_row(["", *(name for size in sizes for name in (f"{size.capitalize()} input", "s", "CPU s", "MB"))])
    print_row(["---", *["---", "---:", "---:", "---:"] * len(sizes)])
    for name, case in cases.items():
        print_row([name, *(cell for size in sizes for cell in cells(case, data, inputs, size))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="the rows to time")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["small", "tenfold"])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the made inputs here, for the next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        inputs = (options.keep or Path(scratch)).resolve()
        inputs.mkdir(parents=True, exist_ok=True)
        for path in sorted(Path(__file__).parent.glob("cases_*.py")):
            module = import_module(path.stem)
            chosen = {
                name: case
                for name, case in module.CASES.items()
                if any(fnmatch(name.replace("`", ""), pattern) for pattern in options.only)
            }
            if chosen:
                print_table(module.TITLE, chosen, options.data.resolve(), inputs, options.sizes)


if __name__ == "__main__":
    main()
