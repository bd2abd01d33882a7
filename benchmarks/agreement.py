"""How often each of the Gopher, C4 and FineWeb rules decides as datatrove's does, on English documents.

    python benchmarks/agreement.py INPUT... --datatrove-python ENV/bin/python

Both see the same extracted text. herder has its default settings, with their exemptions for code, maths and books.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from herder.core.recipe.corpus import Corpus
from herder.core.recipe.schema import Engine
from herder.core.workspace import Workspace
from herder.pipelines.filters.thresholds import apply_rules
from herder.pipelines.shards import Ledger, shards_of
from herder.pipelines.stages import apply_heuristics, extract_text, identify_languages


def herder_decisions(workspace: Workspace, name: str, most: int):
    """The English texts, a mask of those that are all prose, and a function from settings to what they alone drop."""
    config = Corpus(inputs=[name], limit=most, language={"keep": "en"})
    text = identify_languages(workspace, config.language, extract_text(workspace, config))
    shards = shards_of(workspace.artifacts, apply_heuristics(workspace, config.heuristics, text))
    ledgers = [shard.ledger() for shard in shards]
    english = [ledger.array("language") == "en" for ledger in ledgers]
    rows = pa.concat_tables(shard.read("text", "spans") for shard in shards).filter(np.concatenate(english))

    def dropped_by(settings: list[str]) -> np.ndarray:
        masks = []
        for ledger, own in zip(ledgers, english, strict=True):
            fresh = Ledger(ledger.shard, pa.table(ledger.columns | {"reason": pa.nulls(len(own), pa.string())}))
            apply_rules(fresh, config.heuristics, settings)
            masks.append(~fresh.alive[own])
        return np.concatenate(masks)

    return rows["text"].to_pylist(), np.array([not own for own in rows["spans"].to_pylist()]), dropped_by


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--datatrove-python", required=True)
    parser.add_argument("--most", type=int, default=3000, help="records of each input")
    args = parser.parse_args()
    peer = [args.datatrove_python, Path(__file__).with_name("datatrove_rules.py")]
    with tempfile.TemporaryDirectory() as folder, Workspace(folder, Engine(runner="FnApiRunner")) as workspace:
        for name in args.inputs:
            texts, prose, dropped_by = herder_decisions(workspace, name, args.most)
            answer = subprocess.run(peer, input=json.dumps(texts), stdout=subprocess.PIPE, text=True, check=True)
            rules, *verdicts = map(json.loads, answer.stdout.splitlines())
            print(f"\n{name}: {len(texts):,} documents, {prose.sum():,} with no code, formula or table")
            print(f"{'rule':<45}{'all':>7}{'those':>7}{'datatrove drops':>17}{'herder':>8}")
            for title, names in [*((rule, [rule]) for rule in rules), ("any of them", rules)]:
                theirs = np.array([bool(set(own) & set(names)) for own in verdicts])
                ours = dropped_by(" ".join(names).split())
                same = ours == theirs
                print(f"{title:<45}{same.mean():7.1%}{same[prose].mean():7.1%}{theirs.sum():17}{ours.sum():8}")


if __name__ == "__main__":
    main()
