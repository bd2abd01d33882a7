"""Examples of what each rule dropped, of the lines that were removed, and of clusters of duplicates."""

import re
from collections import Counter
from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .job import Row
from .ledgers import Sample
from .privacy import redacted, shortened

EXAMPLES, CLUSTERS, CHARACTERS = 3, 2, 500
MOST_REASONS = 60
"""A user's filter may give every document a reason of its own."""
NEAR_SHARDS = 4
COMPARED, BEFORE, AFTER = 50_000, 30, 160
WORD = re.compile(r"\w{1,24}|\W")
DUPLICATES = ("near_duplicate", "duplicate", "duplicate_url", "earlier_duplicate")


def pick(sample: Sample, rows: np.ndarray, count: int = EXAMPLES) -> np.ndarray:
    """Places in `rows`: at random, but from few shards, since each costs the reading of its text."""
    chance = np.random.default_rng(0).random(len(rows))
    return np.lexsort((chance, sample.part_of(rows) // NEAR_SHARDS))[:count]


def where(column: pa.Array | pa.ChunkedArray, value: str) -> np.ndarray:
    return np.flatnonzero(pc.equal(column, value).fill_null(False))


def document(sample: Sample, row: int) -> Row:
    [values] = sample.table.slice(row, 1).to_pylist()
    score = (values.get("cause") or "").partition(" is ")[0] or ("quality" if values["reason"] == "low_quality" else "")
    own = {name: values.get(name) for name in ("id", "url", "reason", "cause", "language", "similarity")}
    return own | {"row": row, "score": values.get(score), "text": None}


def dropped_documents(sample: Sample, counts: dict[str, int]) -> list[Row]:
    rules: list[Row] = []
    for reason, count in Counter(counts).most_common(MOST_REASONS):
        rows = where(sample.table["reason"], reason)
        examples = [document(sample, row) for row in rows[pick(sample, rows)].tolist()]
        rules += [{"reason": reason, "count": count, "examples": examples}] * (reason not in DUPLICATES)
    unread = sample.unread({rule["reason"] for rule in rules if not rule["examples"]}, EXAMPLES)
    return [rule | {"examples": rule["examples"] or unread[rule["reason"]]} for rule in rules]


def removed_lines(sample: Sample) -> list[Row]:
    lists = sample.table["line_rules"].combine_chunks()
    names, rows = lists.flatten(), pc.list_parent_indices(lists).to_numpy()
    lines, rules = sample.table["removed_lines"].combine_chunks().flatten().to_numpy(), []
    for name in names.unique().to_pylist():
        places = where(names, name)
        chosen = places[pick(sample, rows[places])]
        examples = [document(sample, int(rows[place])) | {"line": int(lines[place])} for place in chosen]
        rules.append({"reason": name, "count": len(places), "examples": examples})
    return sorted(rules, key=lambda rule: -rule["count"])


def clusters(sample: Sample) -> list[Row]:
    """The largest of each kind. Those whose survivor lies in the sample come first, since its text can be shown."""
    table, found = sample.table, []
    for reason in DUPLICATES:
        rows = where(table["reason"], reason)
        matches = table["duplicate_of"].take(rows)
        names, sizes = matches.drop_null().value_counts().flatten()
        # The same id may have been read twice, and the copy that was dropped is not the survivor.
        others = np.setdiff1d(np.arange(len(table)), rows)
        places = pc.index_in(names, table["id"].take(others).combine_chunks()).fill_null(-1).to_numpy()
        places = np.full_like(places, -1) if reason == "earlier_duplicate" else places
        for number in np.lexsort((-sizes.to_numpy(), places < 0))[:CLUSTERS]:
            name, place = names[number].as_py(), places[number]
            members = rows[where(matches, name)]
            survivor = document(sample, int(others[place])) if place >= 0 else {"id": name}
            shown = [document(sample, row) for row in members[:EXAMPLES].tolist()]
            found.append({"reason": reason, "size": len(members) + 1, "survivor": survivor, "duplicates": shown})
    return found


def differences(text: str, original: str) -> list[tuple[str, str]]:
    """The words around the place where a text first departs from the original, as `shared`, `own` and `lacking`."""
    words, others = WORD.findall(text), WORD.findall(original)
    first = [*map(str.__eq__, words, others), False].index(False)
    start, pieces = max(0, first - BEFORE), []
    # The original's window is the longer, so that words which the text has left out do not end the match.
    shown, theirs = words[start : first + AFTER], others[start : first + 3 * AFTER]
    for change, begin, end, own_begin, own_end in SequenceMatcher(None, theirs, shown, autojunk=False).get_opcodes():
        if change == "delete" and (own_end < len(shown) or first + AFTER >= len(words)):
            pieces.append((shortened("".join(theirs[begin:end]), CHARACTERS // 4), "lacking"))
        elif change != "delete":
            pieces.append(("".join(shown[own_begin:own_end]), "shared" if change == "equal" else "own"))
    return [("…", "shared")] * bool(start) + pieces + [("…", "shared")] * (first + AFTER < len(words))


def add_texts(sample: Sample, examples: list[Row]) -> None:
    for row, batch in sample.texts(example["row"] for example in examples):
        for example in (own for own in examples if own["row"] == row):
            if "line" in example:
                count = pc.count_substring(batch["text"], "\n")[0].as_py() + 1
                others = pa.array([np.delete(np.arange(count, dtype=np.int32), example["line"])])
                example["text"] = shortened(redacted(batch, others)[0], COMPARED)
            else:
                example["text"] = shortened(redacted(batch)[0], COMPARED)


def samples(sample: Sample, counts: dict[str, int]) -> Row:
    rules, lines, groups = dropped_documents(sample, counts), removed_lines(sample), clusters(sample)
    examples = [example for rule in [*rules, *lines] for example in rule["examples"]]
    examples += [member for group in groups for member in [group["survivor"], *group["duplicates"]]]
    add_texts(sample, examples := [example for example in examples if "row" in example])
    for group in groups:
        for member in group["duplicates"] if (original := group["survivor"].get("text")) else ():
            member["same"] = member["text"] == original
            if member["text"] and not member["same"]:
                member["pieces"] = differences(member["text"], original)
    for example in examples:
        del example["row"]
        example["text"] = example["text"] and shortened(example["text"], CHARACTERS)
    return {"dropped": rules, "lines": lines, "clusters": groups}
