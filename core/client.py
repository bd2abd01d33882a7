"""The one client of OpenAI-compatible servers, for labellers, judges and samplers."""

import os
import random
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests

from .errors import UserError
from .files.remote import redact
from .recipe.endpoint import Endpoint

FIRST_DELAY, LONGEST_DELAY = 0.5, 120.0
PASSING, REFUSALS = (408, 409, 429), (400, 413, 422)
# OpenAI's reasoning models take only this name, and many other servers only the old one.
NEWER_LIMIT = "max_completion_tokens"
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Reply(NamedTuple):
    text: str
    finish_reason: str
    """`stop` if the model ended it, `length` if it was cut off, or whatever else the server says."""


class Refused(UserError):
    """The server will not take this one request, which may be too long. Others may still succeed."""


class Client:
    """Options are the API's own: `max_tokens`, `temperature`, `top_p`, `stop` and any that a server adds."""

    def __init__(self, url: str, model: str, settings: Endpoint | None = None) -> None:
        self.url, self.model = urlsplit(url), model
        self.settings = Endpoint() if settings is None else settings
        self._threads, self._takes_n, self._renamed = threading.local(), True, dict[str, str]()

    def chat(self, messages: Sequence[Any], n: int = 1, seed: int | None = None, **options: Any) -> list[Reply]:
        return self._replies("chat/completions", {"messages": list(messages), **options}, n, seed)

    def complete(self, prompt: str | list[int], n: int = 1, seed: int | None = None, **options: Any) -> list[Reply]:
        return self._replies("completions", {"prompt": prompt, **options}, n, seed)

    def each[Item, Result](self, ask: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
        """Call `ask` on many items at once, and yield each with its result as it comes in.

        After an error, the answers that were on their way are yielded first, since they have been paid for.
        """
        waiting, failure, width = iter(items), None, self.settings.concurrency
        running: dict[Future[Result], Item] = {}
        pool, stopping = ThreadPoolExecutor(width), threading.Event()

        def work(item: Item) -> Result:
            self._threads.stopping = stopping
            return ask(item)

        try:
            while True:
                running |= {pool.submit(work, item): item for item in islice(waiting, width - len(running))}
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    item = running.pop(future)
                    if error := future.exception():
                        failure, waiting = failure or error, iter(())
                        stopping.set()
                    else:
                        yield item, future.result()
        finally:
            stopping.set()
            pool.shutdown(wait=False)
        if failure:
            raise failure

    def _replies(self, route: str, body: dict[str, Any], n: int, seed: int | None) -> list[Reply]:
        """Some servers ignore `n` and some refuse it, so whatever is missing is asked for again."""
        replies: list[Reply] = []
        while missing := n - len(replies):
            count = missing if self._takes_n and missing > 1 else None
            own = {"model": self.model, "n": count, "seed": None if seed is None else (seed + len(replies)) % 2**31}
            sent = {self._renamed.get(name, name): value for name, value in (own | body).items() if value is not None}
            try:
                replies += self._post(route, sent)[:missing]
            except Refused as refusal:
                if "max_tokens" in sent and re.search(f"(?i)unsupported.*{NEWER_LIMIT}", str(refusal)):
                    self._renamed = {"max_tokens": NEWER_LIMIT}
                    continue
                if not count:
                    raise
                replies += self._replies(route, body, 1, None if seed is None else seed + len(replies))
                self._takes_n = False
        return replies

    def _post(self, route: str, body: dict[str, Any]) -> list[Reply]:
        url = self.url._replace(path=f"{self.url.path.rstrip('/')}/{route}").geturl()
        stopping = getattr(self._threads, "stopping", None) or threading.Event()
        for attempt in range(1, self.settings.attempts + 1):
            delay = FIRST_DELAY * 2 ** min(attempt - 1, 10) * random.uniform(1, 1.5)
            try:
                response = self._session().post(url, json=body, timeout=self.settings.timeout)
            except requests.RequestException as error:
                cause = f"{type(error).__name__}: {self._shown(str(error))}"
            else:
                if response.ok:
                    return self._read(url, response)
                status = response.status_code
                cause = f"{status} {self._shown(response.text)}"
                if status < 500 and status not in PASSING:
                    hint = f" The key is read from ${self.settings.key_variable}." * (status in (401, 403))
                    hint += " Check the model's name, and that the URL ends in /v1." * (status == 404)
                    raise (Refused if status in REFUSALS else UserError)(f"{redact(url)} answered {cause}.{hint}")
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    delay = max(delay, float(asked))
            if attempt == self.settings.attempts or stopping.wait(min(delay, LONGEST_DELAY)):
                break
        raise UserError(f"{redact(url)} gave no answer in {attempt} attempts. {cause}")

    def _read(self, url: str, response: requests.Response) -> list[Reply]:
        try:
            choices = sorted(response.json()["choices"], key=lambda choice: choice.get("index") or 0)
            texts = [(c["message"].get("content") if "message" in c else c["text"]) or "" for c in choices]
            if choices and all(isinstance(text, str) for text in texts):
                return [Reply(text, c.get("finish_reason") or "stop") for text, c in zip(texts, choices, strict=True)]
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise UserError(f"{redact(url)} does not answer as an OpenAI-compatible server: {self._shown(response.text)}")

    @property
    def _key(self) -> str:
        """A server that herder started itself is given no key."""
        return "" if self.settings.command else os.environ.get(self.settings.key_variable, "").strip()

    def _shown(self, text: str) -> str:
        """Servers quote the key that they refuse, and errors are stored with a run."""
        return " ".join(redact(text.replace(self._key, "***") if self._key else text).split())[:300]

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _session(self) -> requests.Session:
        if not hasattr(self._threads, "session"):
            if not (self._key.isascii() and self._key.isprintable()):
                raise UserError(f"${self.settings.key_variable} holds characters that no key has.")
            session = self._threads.session = requests.Session()
            session.trust_env = self.url.hostname not in LOOPBACK  # A proxy cannot reach this machine's ports.
            session.headers["User-Agent"] = "herder"
            # Not as a header, which an entry in .netrc would replace.
            session.auth = self._authorize if self._key else None
        return self._threads.session
