"""A conversation with a model, a turn at a time."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import DynamicCache, TextStreamer

from ..core.artifacts import Source
from ..core.chat import Message
from ..core.chat_tokens import common_length
from ..core.errors import UserError
from ..core.recipe.training import Decoding
from .folders import load_policy
from .hardware import Hardware
from .probe import looks_plain


class Streamer(TextStreamer):
    def __init__(self, tokenizer: Any, show: Callable[[str], None]) -> None:
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True)
        self.show = show

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        self.show(text)


class Conversation:
    def __init__(self, source: Source, decoding: Decoding, hardware: Hardware) -> None:
        self.loaded = load_policy(source, hardware.device, hardware.dtype)
        self.decoding, self.hardware = decoding, hardware
        self.turns: list[Message] = []
        # Only plain attention can forget the end of what it has read.
        self.cache = DynamicCache() if looks_plain(self.loaded.model) else None
        self.read: list[int] = []

    def cache_for(self, ids: list[int]) -> dict[str, Any]:
        """Earlier turns are not read again."""
        if self.cache is None:
            return {}
        if kept := common_length(self.read, ids[:-1]):
            self.cache.crop(kept - self.cache.get_seq_length())
        else:
            self.cache = DynamicCache()
        self.read = ids[:kept]
        return {"cache": self.cache, "use_cache": True, "cache_implementation": None}

    def say(self, text: str, show: Callable[[str], None] = lambda _: None) -> str:
        """Return the reply, and `show` it as it comes. The oldest turns are forgotten when the context is full."""
        loaded, decoding = self.loaded, self.decoding
        turns = [*self.turns, {"role": "user", "content": text}]
        room = loaded.context - min(decoding.max_new_tokens, loaded.context // 4)
        while len(ids := loaded.format.prompt(decoding.steer(turns))) > room:
            if len(turns) == 1:
                raise UserError(f"That message comes to {len(ids)} tokens, and this model has room for {room}.")
            turns = turns[2:]
        sampling = {"temperature": decoding.temperature, "top_p": decoding.top_p, "top_k": 0}
        prompt = torch.tensor([ids], device=self.hardware.device)
        output = loaded.model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=min(decoding.max_new_tokens, loaded.context - len(ids)),
            eos_token_id=loaded.stops,
            do_sample=decoding.temperature > 0,
            streamer=Streamer(loaded.format.tokenizer, show),
            **self.cache_for(ids),
            **(sampling if decoding.temperature else {}),
        )
        self.read = output[0, :-1].tolist()
        reply = loaded.format.tokenizer.decode(output[0, len(ids) :], skip_special_tokens=True).strip()
        self.turns = [*turns, {"role": "assistant", "content": reply}]
        return reply
