"""Train the block classifier: python -m herder.pipelines.extract.training PAGES.jsonl.xz... [--out FILE]"""

import argparse
from pathlib import Path

import numpy as np
import torch

from ..model import WEIGHTS
from .examples import make_examples, read_rows
from .fit import fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="labelled pages, one JSON object a line")
    parser.add_argument("--out", type=Path, default=WEIGHTS, help="default: the weights that herder uses")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    # With one thread the result repeats exactly, and the matrices are too small to gain from more.
    torch.set_num_threads(1)
    examples = list(make_examples(row for file in sorted(args.files) for row in read_rows(file)))
    np.savez_compressed(args.out, allow_pickle=False, **fit(examples, args.seed))
    print(f"{args.out}: trained on {len(examples)} pages of {len({example.domain for example in examples})} domains")


if __name__ == "__main__":
    main()
