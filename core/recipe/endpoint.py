"""Settings for a model behind an OpenAI-compatible server."""

import shlex
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from .fields import Count, Positive, Section


def read_command(value: Any) -> Any:
    if isinstance(value, str):
        return shlex.split(value)
    return [str(word) for word in value] if isinstance(value, list) else value


class Endpoint(Section):
    url: Annotated[str | None, Field(pattern=r"^https?://[^/]")] = None
    """A running server's base URL, such as `http://localhost:8000/v1`."""
    command: Annotated[tuple[str, ...], BeforeValidator(read_command)] = ()
    """Or the command that starts one, with `{model}`, `{host}` and `{port}` in it. No shell reads it."""
    key_variable: str = "OPENAI_API_KEY"
    """The environment variable that holds the key for `url`, if it needs one."""
    concurrency: Annotated[Count, Field(le=4096)] = 8
    """Requests in flight."""
    attempts: Count = 8
    """Tries of a request that times out, breaks off, or gets status 408, 409, 429 or 5xx."""
    timeout: Positive = 600
    """Seconds to wait for an answer, or for the server to start."""

    @model_validator(mode="after")
    def check_place(self) -> Self:
        if self.url and self.command:
            raise ValueError("give either a url or a command, not both")
        if self.command and not any("{port}" in word for word in self.command):
            raise ValueError("the command needs {port}, where the server is told its port")
        return self

    def __bool__(self) -> bool:
        return bool(self.url or self.command)
