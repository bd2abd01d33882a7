"""SQLite refuses a transaction that has read and then meets another's write, and Prefect answers 503.

Prefect's Python client tries again 2 s later, and its UI not at all. So the server itself does, at once.
"""

import asyncio
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

BUSY = 503
DELAYS = (0.02, 0.05, 0.1, 0.2, 0.5, 1)


@dataclass
class Attempt:
    """One try at a request. It hears what earlier tries heard, and keeps a refusal to itself."""

    heard: list[Message]
    listen: Receive
    answer: Send
    place: int = 0
    refused: bool = False

    async def receive(self) -> Message:
        if self.place == len(self.heard):
            self.heard.append(await self.listen())
        self.place += 1
        return self.heard[self.place - 1]

    async def send(self, message: Message) -> None:
        self.refused |= message.get("status") == BUSY
        if not self.refused:
            await self.answer(message)


@dataclass
class Retrying:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        heard: list[Message] = []
        for delay in DELAYS if scope["type"] == "http" else ():
            attempt = Attempt(heard, receive, send)
            try:
                await self.app(dict(scope), attempt.receive, attempt.send)
            except Exception:  # Starlette raises the error again once it has answered.
                if not attempt.refused:
                    raise
            if not attempt.refused:
                return
            await asyncio.sleep(delay)
        await self.app(scope, Attempt(heard, receive, send).receive if heard else receive, send)
