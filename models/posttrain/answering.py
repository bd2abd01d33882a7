"""A model's answers to rows of prompts, from this machine or from a server."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from ...core.artifacts import Source, digest
from ...core.chat import ChatFormat
from ...core.chat_tokens import any_of
from ...core.client import Refused
from ...core.dialogs import Row
from ...core.errors import UserError
from ...core.recipe.endpoint import Endpoint
from ...core.recipe.training import Decoding
from ...core.serving import connect
from ..architecture import end_tokens
from ..evaluate.plain import PlainFormat
from ..folders import context_of, load_as_saved, load_format, load_policy, load_tokenizer
from ..hardware import Hardware
from ..ranks import spread
from ..sampler import stream
from ..sampling.batch import Request
from ..sampling.choice import sample_keys
from .journal import recall, record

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
    format = load_format(source)
    encoded = format.prompts((decoding.steer(row["prompt"]), row.get("tools")) for row in rows)
    request = Request(encoded, k, decoding, [], seed)
    asking = partial(ask_server, source, format, server) if server else None
    found = gather(source, request, hardware, scratch, asking=asking)
    return [row | {"samples": samples} for row, samples in zip(rows, found, strict=True)]


def continue_texts(
    source: Source,
    texts: Sequence[str],
    until: Sequence[str],
    k: int,
    decoding: Decoding,
    seed: Sequence[int],
    hardware: Hardware,
    scratch: Path,
) -> list[list[Row]]:
    """Each text's samples, with no chat template. A sample ends before the first of `until`."""
    encoded = PlainFormat(load_tokenizer(source)).prompts(texts)
    return gather(source, Request(encoded, k, decoding, [], seed), hardware, scratch, until)


def gather(
    source: Source,
    request: Request,
    hardware: Hardware,
    scratch: Path,
    until: Sequence[str] | None = None,
    asking: Callable[[Prompts, Request], Answers] | None = None,
) -> list[list[Row]]:
    context = context_of(source)
    encoded, decoding = request.prompts, request.decoding.within(context)
    prompts = {index: ids for index, ids in enumerate(encoded) if len(ids) + decoding.max_new_tokens <= context}
    if not prompts:
        raise UserError(
            f"No prompt leaves room for max_new_tokens ({decoding.max_new_tokens}) in the model's context "
            f"({context} tokens). Lower max_new_tokens."
        )
    journal = scratch / digest(source.key, list(request.seed), request.k, decoding.keyed(), encoded)
    done, request = recall(journal), request._replace(prompts=[], decoding=decoding)
    if left := {index: ids for index, ids in prompts.items() if index not in done}:
        if asking:
            record(journal / "server.jsonl", asking(left, request), len(left))
        else:
            spread(partial(answer_share, source, left, request, until, journal), source, hardware)
        done = recall(journal)
    return [done.get(index, []) for index in range(len(encoded))]


def answer_share(
    source: Source, prompts: Prompts, request: Request, until: Sequence[str] | None, journal: Path, hardware: Hardware
) -> None:
    done = recall(journal)
    share = sorted(prompts, key=lambda index: len(prompts[index]))[hardware.rank :: hardware.size]
    share = [index for index in share if index not in done]
    request = request._replace(prompts=[prompts[index] for index in share])
    answers = replies(source, request, hardware) if until is None else continuations(source, request, until, hardware)
    record(journal / f"{hardware.rank}.jsonl", ((share[number], samples) for number, samples in answers), len(share))


def replies(source: Source, request: Request, hardware: Hardware) -> Answers:
    loaded = load_policy(source, hardware.device, hardware.dtype)

    def written(ids: list[int], stopped: bool) -> Row:
        return {"text": loaded.format.backend.decode(ids, False).strip(), "tokens": len(ids), "stopped": stopped}

    for number, samples in stream(loaded.model, request._replace(stops=loaded.stops), hardware):
        yield number, [written(*sample) for sample in samples]


def continuations(source: Source, request: Request, until: Sequence[str], hardware: Hardware) -> Answers:
    model = load_as_saved(source, hardware.device, hardware.dtype)
    format = PlainFormat(load_tokenizer(source))
    stops, ending = end_tokens(model, format.end), any_of(until)

    def finished(ids: list[int]) -> bool:
        return bool(ending.search(format.backend.decode(ids, False)))

    def written(ids: list[int], stopped: bool) -> Row:
        text, *rest = ending.split(format.backend.decode(ids, False), maxsplit=1)
        return {
            "text": text,
            "tokens": len(format.encode([text])[0] if rest else ids),
            "stopped": stopped or bool(rest),
        }

    for number, samples in stream(model, request._replace(stops=stops, finished=finished), hardware):
        yield number, [written(*sample) for sample in samples]


def ask_server(source: Source, format: ChatFormat, server: Endpoint, prompts: Prompts, request: Request) -> Answers:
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
            return [
                {"text": text.strip(), "tokens": len(format.encoder.plain(text).ids), "stopped": end == "stop"}
                for text, end in replies
            ]

        yield from ((index, samples) for index, samples in client.each(ask, prompts) if samples)
    # The server's context may be shorter than the model's. Any other cause is for the user to see.
    for refusal in refusals:
        if len(refusals) == len(prompts) or not re.search(r"context|too long|length", str(refusal), re.IGNORECASE):
            raise refusal
