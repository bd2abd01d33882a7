"""A model's answers to rows of prompts, each saved as it finishes."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...core.artifacts import Source, digest
from ...core.chat import ChatFormat
from ...core.client import Refused
from ...core.dialogs import Row
from ...core.errors import UserError
from ...core.recipe.endpoint import Endpoint
from ...core.recipe.training import Decoding
from ...core.serving import connect
from ..architecture import context_length
from ..folders import load_format, load_policy, read_config
from ..hardware import Hardware
from ..ranks import counting, spread
from ..sampler import stream
from ..sampling.batch import Request
from ..sampling.choice import sample_keys

Prompts = dict[int, list[int]]
Answers = Iterator[tuple[int, list[Row]]]


def answer(
    source: Source,
    rows: Sequence[Row],
    k: int,
    decoding: Decoding,
    seed: Sequence[int],
    hardware: Hardware,
    scratch: Path,
    server: Endpoint | None = None,
) -> list[Row]:
    """Copy each row with its `samples`: none, if the prompt leaves them no room in the model's context."""
    format, context = load_format(source), context_length(read_config(source))
    system = [{"role": "system", "content": decoding.system}] if decoding.system else []
    encoded = [
        format.prompt((system if row["prompt"][0]["role"] != "system" else []) + row["prompt"], row.get("tools"))
        for row in rows
    ]
    prompts = {index: ids for index, ids in enumerate(encoded) if len(ids) + decoding.max_new_tokens <= context}
    if not prompts:
        raise UserError(
            f"No prompt leaves room for max_new_tokens ({decoding.max_new_tokens}) in the model's context "
            f"({context} tokens). Lower max_new_tokens."
        )
    journal = scratch / digest(source.key, list(seed), k, encoded)
    done = recall(journal)
    request = Request([], k, decoding, [], seed)
    if left := {index: ids for index, ids in prompts.items() if index not in done}:
        if server:
            record(journal / "server.jsonl", ask_server(source, format, left, request, server), len(left))
        else:
            spread(partial(answer_share, source, left, request, journal), source, hardware)
        done = recall(journal)
    return [row | {"samples": done.get(index, [])} for index, row in enumerate(rows)]


def record(file: Path, answers: Iterable[tuple[int, list[Row]]], total: int) -> None:
    update = counting("prompts", total)
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a", encoding="utf-8") as journal:
        for done, entry in enumerate(answers, 1):
            # The newline comes first, to close a line that a crash has torn.
            print("\n" + json.dumps(entry), end="", file=journal, flush=True)
            update(done)


def recall(journal: Path) -> dict[int, list[Row]]:
    done: dict[int, list[Row]] = {}
    for file in journal.glob("*.jsonl"):
        for line in file.read_bytes().splitlines():
            with suppress(ValueError):
                done.update([json.loads(line)])
    return done


def answer_share(source: Source, prompts: Prompts, request: Request, journal: Path, hardware: Hardware) -> None:
    done = recall(journal)
    share = sorted(prompts, key=lambda index: len(prompts[index]))[hardware.rank :: hardware.size]
    share = [index for index in share if index not in done]
    loaded = load_policy(source, hardware.device, hardware.dtype)
    request = request._replace(prompts=[prompts[index] for index in share], stops=loaded.stops)

    def answers() -> Answers:
        for number, samples in stream(loaded.model, request, hardware):
            texts = (loaded.format.backend.decode(ids, False).strip() for ids, _ in samples)
            pairs = zip(texts, samples, strict=True)
            yield share[number], [{"text": text, "tokens": len(s.ids), "stopped": s.stopped} for text, s in pairs]

    record(journal / f"{hardware.rank}.jsonl", answers(), len(share))


def ask_server(source: Source, format: ChatFormat, prompts: Prompts, request: Request, server: Endpoint) -> Answers:
    """Prompts go as tokens, so the template is the one that training uses, and typed markers stay text."""
    decoding, refusals = request.decoding, []
    options = {"max_tokens": decoding.max_new_tokens, "temperature": decoding.temperature, "top_p": decoding.top_p}
    # Servers have defaults of their own for these, or take them from the model's folder.
    options |= {"top_k": -1, "min_p": 0, "repetition_penalty": 1}
    with connect(server, source.path) as client:

        def ask(index: int) -> list[Row]:
            seed = int(sample_keys(request.seed, prompts[index], 1)[0] >> 34)
            try:
                replies = client.complete(prompts[index], request.k, seed, **options)
            except Refused as refusal:
                refusals.append(refusal)
                return []
            sizes = (len(format.encode(text, 0, markers=False)[0]) for text, _ in replies)
            pairs = zip(replies, sizes, strict=True)
            return [{"text": text.strip(), "tokens": size, "stopped": end == "stop"} for (text, end), size in pairs]

        yield from ((index, samples) for index, samples in client.each(ask, prompts) if samples)
    # The server's context may be shorter than the model's. Any other cause is for the user to see.
    for refusal in refusals:
        if len(refusals) == len(prompts) or not re.search(r"context|too long|length", str(refusal), re.IGNORECASE):
            raise refusal
