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
    """The English texts, and a function from some thresholds to a mask of the texts that they alone would drop."""
    config = Corpus(inputs=[name], limit=most, language={"keep": "en"})
    text = identify_languages(workspace, config.language, extract_text(workspace, config))
    shards = shards_of(workspace.artifacts, apply_heuristics(workspace, config.heuristics, text))
    ledgers = [shard.ledger() for shard in shards]
    english = [ledger.array("language") == "en" for ledger in ledgers]
    texts = [shard.read("text")["text"].filter(own).to_pylist() for shard, own in zip(shards, english, strict=True)]

    def dropped_by(settings: list[str]) -> np.ndarray:
        masks = []
        for ledger, own in zip(ledgers, english, strict=True):
            fresh = Ledger(ledger.shard, pa.table(ledger.columns | {"reason": pa.nulls(len(own), pa.string())}))
            apply_rules(fresh, config.heuristics, settings)
            masks.append(~fresh.alive[own])
        return np.concatenate(masks)

    return [text for own in texts for text in own], dropped_by


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--datatrove-python", required=True)
    parser.add_argument("--most", type=int, default=3000, help="records of each input")
    args = parser.parse_args()
    peer = [args.datatrove_python, Path(__file__).with_name("datatrove_rules.py")]
    with tempfile.TemporaryDirectory() as folder, Workspace(folder, Engine(runner="FnApiRunner")) as workspace:
        for name in args.inputs:
            texts, dropped_by = herder_decisions(workspace, name, args.most)
            answer = subprocess.run(peer, input=json.dumps(texts), stdout=subprocess.PIPE, text=True, check=True)
            rules, *verdicts = map(json.loads, answer.stdout.splitlines())
            print(f"\n{name}: {len(texts):,} documents\n{'rule':<45}{'agree':>7}{'datatrove drops':>17}{'herder':>8}")
            for title, names in [*((rule, [rule]) for rule in rules), ("any of them", rules)]:
                theirs = np.array([bool(set(own) & set(names)) for own in verdicts])
                ours = dropped_by(" ".join(names).split())
                print(f"{title:<45}{(ours == theirs).mean():7.1%}{theirs.sum():17}{ours.sum():8}")


if __name__ == "__main__":
    main()
