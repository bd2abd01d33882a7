"""Which of a data set's files hold its rows: on the Hugging Face hub, from `save_to_disk`, or from herder."""

import json
import re
from collections.abc import Callable, Collection
from urllib.parse import parse_qsl

from ..errors import UserError

HUB_DATASET = re.compile(r"hf://datasets/([^/@?*]+/[^/@?*]+)(?:@([^/?]+))?(/.*?)?(?:\?((?:config|split)=.*))?")


def data_paths(paths: Collection[str], read: Callable[[str], bytes]) -> list[str]:
    """Of a folder's relative paths, those that are not a data set's bookkeeping or its held-out splits."""
    for marker, folder in [("dataset_dict.json", "train/"), ("manifest.json", "documents/")]:
        if marker in paths and (inside := [path for path in paths if path.startswith(folder)]):
            paths = inside
            break
    kept = {path for path in paths if path.rpartition("/")[2] != "dataset_dict.json"}
    for state in [path for path in paths if path.rpartition("/")[2] == "state.json"]:
        folder = state.removesuffix("state.json")
        if f"{folder}dataset_info.json" in kept:
            # The other Arrow files there are caches of `map`, which would repeat the rows.
            try:
                shards = {folder + entry["filename"] for entry in json.loads(read(state))["_data_files"]}
            except (ValueError, KeyError, TypeError):
                raise UserError(f"{state} is not the file that `save_to_disk` wrote. Save the data again.") from None
            if missing := sorted(shards - kept):
                raise UserError(f"{missing[0]} is missing from its data set. Save or copy the data again.")
            kept = {path for path in kept if not path.startswith(folder)} | shards
    return sorted(kept)


def pin_hub_dataset(url: str) -> tuple[str, list[str]]:
    """The commit that a hub URL stands for now, and URLs or globs of its files at that commit."""
    from huggingface_hub import HfApi

    if not (match := HUB_DATASET.fullmatch(url)):
        raise UserError(f"{url} does not name a data set. Write hf://datasets/OWNER/NAME.")
    repository, revision, path, query = match.groups("")
    commit = str(HfApi().dataset_info(repository, revision=revision or None).sha)
    if path.strip("/"):
        return commit, [f"hf://datasets/{repository}@{commit}{path}"]
    from datasets import load_dataset_builder

    options = dict(parse_qsl(query))
    splits = load_dataset_builder(repository, options.get("config"), revision=commit).config.data_files or {}
    split = options.get("split", next(iter(splits)) if len(splits) == 1 else "train")
    if split not in splits:
        raise UserError(f'{url} has no split "{split}". It has: {", ".join(splits)}. Choose one with ?split=NAME.')
    return commit, [str(file) for file in splits[split]]
