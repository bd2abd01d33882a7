"""Which artifacts are garbage. One that is not known to be superseded stays."""

from collections.abc import Iterable

from ...core.artifacts import Artifact
from .inventory import Entry, is_linked
from .users import Users, keys_of

# No claim names these. Workers and ranks make them, for whichever step asks.
TEXT, TOKEN_SHARD, DERIVED = "text", "token-shard", ("reference", "shared")
# People's labels, and the pairs that were put to them, which a GPU would not sample again the same.
LABELLED = ("imported-preferences", "examples", "labels", "pairs", "preferences")
MACHINES = ("the rule ", "the model ")


def is_cache(entry: Entry) -> bool:
    return entry.per_split or entry.stage in (TEXT, TOKEN_SHARD, *DERIVED)


def holds_labels(entry: Entry) -> bool:
    return entry.stage in LABELLED and not (entry.stage == "preferences" and entry.labelled_by.startswith(MACHINES))


def with_inputs(keys: Iterable[str], entries: list[Entry]) -> set[str]:
    """A tokenizer stays pinned for years, and has no more need of the corpus that it was trained on."""
    inputs = {entry.key: entry.inputs for entry in entries if entry.stage != "tokenizer"}
    found, waiting = set(), list(keys)
    while waiting:
        if (key := waiting.pop()) not in found:
            found.add(key)
            waiting += inputs.get(key, ())
    return found


def unrecorded(entries: list[Entry], users: Users) -> list[Entry]:
    named = keys_of(users.current + users.superseded)
    return [entry for entry in entries if entry.key not in named and not is_cache(entry)]


def find_garbage(entries: list[Entry], users: Users) -> list[Entry]:
    """In the order for deleting: a cache goes before that by which it is known to be garbage."""
    needed = with_inputs(users.needed() | {entry.key for entry in unrecorded(entries, users)}, entries)
    steps, kept = [], []
    for entry in entries:
        if entry.key in needed or holds_labels(entry) or is_linked(entry):
            kept.append(entry)
        elif not is_cache(entry):
            steps.append(entry)
    # A stage that is under way does not say yet which caches it uses.
    whole = {entry.key for entry in entries if entry.made}
    under_way = {entry.stage for entry in kept if not entry.made}
    under_way |= {step["stage"] for step in users.live_steps() if step["key"] not in whole}
    caches = [entry for entry in entries if is_cache(entry) and entry.key not in needed and not is_linked(entry)]
    texts = [] if "extraction" in under_way else unused_texts(caches, kept)
    shards = [] if "tokens" in under_way else unused_token_shards(caches, kept)
    going = {entry.key for entry in texts + steps}
    derived = [entry for entry in caches if entry.stage != TOKEN_SHARD and entry.inputs & going]
    return derived + shards + texts + steps


def unused_texts(caches: list[Entry], kept: list[Entry]) -> list[Entry]:
    """`herder why` reads them, and nothing tells where the outputs of an earlier herder are."""
    try:
        used = {text.name for entry in kept for text in Artifact(entry.path, entry.key).texts()}
    except (FileNotFoundError, ValueError):
        return []
    return [entry for entry in caches if entry.stage == TEXT and entry.claimable and entry.key not in used]


def unused_token_shards(caches: list[Entry], kept: list[Entry]) -> list[Entry]:
    """The stage `tokens` holds a copy of each shard that it used, so it has files of all that shard's sizes."""
    used = {size for entry in kept if entry.stage == "tokens" for size in entry.sizes}
    return [entry for entry in caches if entry.stage == TOKEN_SHARD and not entry.sizes <= used]
