"""The running batch: samples leave it as they finish, and prompts enter as room comes free."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...core.errors import UserError
from ...core.recipe.training import Decoding
from ..attention import sharing
from ..prefix import logits_only_at
from .cache import Pool, Prefill, Step
from .choice import choose, sample_keys

LIVE = np.dtype([("prompt", int), ("number", int), ("key", np.uint64), ("spans", int, 4)])
# A prefill is a pass of its own, so prompts wait until this share of the batch has left.
REFILL = 1 / 8
LAST_FEW = 16


class Sample(NamedTuple):
    ids: list[int]
    """Without the token that stopped it."""
    stopped: bool


class Request(NamedTuple):
    prompts: Sequence[list[int]]
    k: int
    decoding: Decoding
    stops: list[int]
    seed: Sequence[int]
    finished: Callable[[list[int]], bool] | None = None
    """Tells from a sample's last few tokens that no more of it is wanted."""


class Room(NamedTuple):
    cache_bytes: int
    samples: int
    prefill_tokens: int


class Batch:
    def __init__(self, model: Any, request: Request, room: Room) -> None:
        self.model = model
        self.request = request
        self.room = room
        self.steps = request.decoding.max_new_tokens
        needs = [len(prompt) + request.k * self.steps for prompt in request.prompts]
        self.pool = Pool(1)
        self.prefill([[0]], [0])
        token_bytes = sum(part.nbytes for layer in self.pool.layers for part in layer)
        if max(needs) * token_bytes > room.cache_bytes:
            raise UserError(
                f"The longest prompt and its {request.k} samples take {max(needs) * token_bytes / 1e9:.3g} GB of "
                f"cache, and there is {room.cache_bytes / 1e9:.3g}. "
                "Lower k or max_new_tokens, or raise engine.cache_gigabytes."
            )
        self.waiting = deque(sorted(range(len(needs)), key=lambda index: -needs[index]))
        # At worst, every live sample is the last of its prompt's.
        most = max(room.samples, request.k) * (self.steps + max(map(len, request.prompts)))
        self.pool = Pool(min(room.cache_bytes // token_bytes, sum(needs), most))
        self.tokens = np.zeros(self.pool.capacity, int)
        self.live = np.zeros(0, LIVE)
        self.finished: dict[int, dict[int, Sample]] = {}

    def run(self) -> Iterator[tuple[int, list[Sample]]]:
        """Each prompt's number and samples, once the last of them has ended."""
        filled = 0
        while self.waiting or len(self.live):
            if self.waiting and len(self.live) <= filled * (1 - REFILL):
                while admitted := self.admit():
                    yield from self.enter(admitted)
                filled = len(self.live)
            if len(live := self.live):
                self.live = live[:0]
                yield from self.advance(live, self.decode(live["spans"].copy()))

    def admit(self) -> dict[int, list[int]]:
        """The prompts for one prefill, each with the starts of its spans."""
        admitted: dict[int, list[int]] = {}
        tokens = 0
        k = self.request.k
        while self.waiting and len(self.live) + k * (len(admitted) + 1) <= max(k, self.room.samples):
            tokens += (length := len(self.request.prompts[self.waiting[0]]))
            if admitted and tokens > self.room.prefill_tokens:
                break
            if not (starts := self.pool.reserve([length, *[self.steps] * k])):
                break
            admitted[self.waiting.popleft()] = starts
        return admitted

    def enter(self, admitted: dict[int, list[int]]) -> Iterator[tuple[int, list[Sample]]]:
        prompts, k = self.request.prompts, self.request.k
        rows = [
            (index, number, key, (starts[0], len(prompts[index]), starts[1 + number], 0))
            for index, starts in admitted.items()
            for number, key in enumerate(sample_keys(self.request.seed, prompts[index], k))
        ]
        logits = self.prefill([prompts[index] for index in admitted], [starts[0] for starts in admitted.values()])
        yield from self.advance(np.array(rows, LIVE), logits.repeat_interleave(k, 0))

    def prefill(self, prompts: list[list[int]], starts: list[int]) -> Tensor:
        prefill = Prefill(self.pool, prompts, starts, self.model.device)
        ends = torch.tensor([path[-1] for path in prefill.trie.paths], device=self.model.device)
        with logits_only_at(self.model, ends):
            return self.forward(prefill.trie.inputs() | {"attender": prefill})

    def decode(self, spans: np.ndarray) -> Tensor:
        _, shared, own, added = spans.T
        rows = torch.from_numpy(np.stack([self.tokens[own + added - 1], shared + added - 1])).to(self.model.device)
        step = Step(self.pool, spans, self.model.device)
        return self.forward({"input_ids": rows[:1], "position_ids": rows[1:], "attender": step, "use_cache": False})

    def forward(self, inputs: dict[str, Any]) -> Tensor:
        with torch.inference_mode(), sharing(self.model):
            return self.model(**inputs).logits[0]

    def advance(self, live: np.ndarray, logits: Tensor) -> Iterator[tuple[int, list[Sample]]]:
        """Give each sample its next token. Those that go on join the batch."""
        _, _, own, added = live["spans"].T
        chosen = self.tokens[own + added] = choose(logits, live["key"], added, self.request.decoding)
        added += 1
        stopped = np.isin(chosen, self.request.stops)
        ended = stopped | (added == self.steps)
        if finished := self.request.finished:
            spans_seen = zip(np.maximum(own, own + added - LAST_FEW), own + added, strict=True)
            ended |= [finished(self.tokens[start:end].tolist()) for start, end in spans_seen]
        self.live = np.concatenate([self.live, live[~ended]])
        for (index, number, _, spans), stop in zip(live[ended].tolist(), stopped[ended].tolist(), strict=True):
            prompt, length, start, count = map(int, spans)
            samples = self.finished.setdefault(index, {})
            samples[number] = Sample(self.tokens[start : start + count - stop].tolist(), stop)
            self.pool.release(start, self.steps)
            if len(samples) == self.request.k:
                self.pool.release(prompt, length)
                yield index, [sample for _, sample in sorted(self.finished.pop(index).items())]
