"""Measure the extractors on labelled pages.

    extraction.py speed SCORER       pages per second of CPU time, for all three extractors
    extraction.py baselines SCORER   F1 of trafilatura and Resiliparse
    extraction.py quality SCORER     F1 of herder, by cross-validation with whole domains held out

SCORER is the path of `webpages.py`, which holds the metrics and knows where the pages are.
"""

import argparse
import runpy
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from herder.core.recipe.reading import Extraction
from herder.pipelines.extract import Unparseable, extract_page
from herder.pipelines.extract.model import Model
from herder.pipelines.extract.outline import outline_page
from herder.pipelines.extract.page import decoded_markup, main_content
from herder.pipelines.extract.training.examples import domain_of, fold_of, make_examples, read_rows

EXTRACTORS = ("herder", "trafilatura", "resiliparse")
PAGES_PER_TURN = 100
Row = dict[str, Any]


def extract(row: Row, config: Extraction) -> str:
    try:
        return extract_page(row["html"], row["charset"], config).text
    except Unparseable:
        return ""


def speed(rows: list[Row]) -> None:
    configs = [Extraction(extractor=name) for name in EXTRACTORS]
    for config in configs:
        extract(rows[0], config)
    seconds = Counter[str]()
    # They take turns, so that a change in the machine's load falls on all alike.
    for start in range(0, len(rows), PAGES_PER_TURN):
        for config in configs:
            began = time.process_time()
            for row in rows[start : start + PAGES_PER_TURN]:
                extract(row, config)
            seconds[config.extractor] += time.process_time() - began
    for name, spent in seconds.items():
        print(f"{name}: {len(rows) / spent:.0f} pages/s, {seconds['trafilatura'] / spent:.1f}x trafilatura")


def held_out_texts(rows: list[Row], folds: int) -> dict[str, str]:
    import torch

    from herder.pipelines.extract.training.fit import fit

    torch.set_num_threads(1)
    examples, texts = list(make_examples(rows)), {}
    for fold in range(folds):
        model = Model(fit([example for example in examples if fold_of(example.domain, folds) != fold]))
        for row in rows:
            if fold_of(domain_of(row["url"]), folds) == fold:
                with suppress(Unparseable):
                    outline = outline_page(decoded_markup(row["html"], row["charset"]))
                    texts[row["url"]] = main_content(outline, model).text
    return texts


def report(name: str, rows: list[Row], texts: dict[str, str], scorer: dict[str, Any]) -> None:
    for source in scorer["SETS"]:
        pages = [row for row in rows if row["source"] == source]
        print(f"{name} on {source}: F1 {scorer['score'](source, pages, texts):.4f}")
        for kind in sorted({row["page_type"] for row in pages if "page_type" in row}):
            print(
                f"    {kind}: {scorer['score'](source, [row for row in pages if row['page_type'] == kind], texts):.3f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "baselines", "quality"])
    parser.add_argument("scorer", type=Path)
    parser.add_argument("--folds", type=int, default=4)
    parser.add_argument("--every", type=int, default=1, help="take every nth page only")
    args = parser.parse_args()
    scorer = runpy.run_path(str(args.scorer))
    files = sorted(scorer["PAGES"] / f"{source}.jsonl.xz" for source in scorer["SETS"])
    rows = [row for file in files for row in read_rows(file)][:: args.every]
    if args.what == "speed":
        speed(rows)
    elif args.what == "quality":
        report("herder", rows, held_out_texts(rows, args.folds), scorer)
    else:
        for name in EXTRACTORS[1:]:
            report(name, rows, {row["url"]: extract(row, Extraction(extractor=name)) for row in rows}, scorer)


if __name__ == "__main__":
    main()
