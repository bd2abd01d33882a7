"""Time `herder corpus` beside datatrove, as whole processes, on the same crawl and the same cores.

    python benchmarks/corpus.py TOOLS --datatrove-python ENV/bin/python

TOOLS is the folder with `webpages.py` and `datatrove_baseline.py`, whose header says how to make ENV.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from commands import HERDER, TOKENIZER, measured
from huggingface_hub import hf_hub_download


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tools", type=Path)
    parser.add_argument("--datatrove-python", required=True)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        crawl, tokenizer = Path(folder, "crawl"), hf_hub_download(TOKENIZER, "tokenizer.json")
        measured(sys.executable, args.tools / "webpages.py", "crawl", crawl)
        ours = [HERDER, "corpus", crawl, "--languages", "en", "--tokenizer", TOKENIZER, "--workers", args.workers]
        theirs = [args.datatrove_python, args.tools / "datatrove_baseline.py", "--workers", args.workers]
        commands = {
            "herder": lambda out: [*ours, "--out", out],
            "datatrove": lambda out: [*theirs, crawl, out, tokenizer],
            "datatrove with Resiliparse": lambda out: [*theirs, crawl, out, tokenizer, "--extractor", "resiliparse"],
        }
        # This fills Numba's cache. Every timed run has a new output folder, so no result is cached.
        measured(*commands["herder"](Path(folder, "warm")))
        seconds = {name: [] for name in commands}
        for repeat in range(args.repeats):
            for name, command in commands.items():
                out = Path(folder, f"{name}-{repeat}")
                seconds[name].append(measured(*command(out)).seconds)
                tokens = (
                    sum(path.stat().st_size for kind in ("bin", "ds") for path in out.glob(f"tokens/*.{kind}")) // 2
                )
                print(f"{name}: {seconds[name][-1]:.1f} s, {tokens:,} tokens", file=sys.stderr)
    for name, times in seconds.items():
        print(f"{name:<28}{median(times):6.1f} s {median(times) / median(seconds['herder']):5.1f}×")


if __name__ == "__main__":
    main()
