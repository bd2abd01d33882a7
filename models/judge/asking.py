"""A local or served chat model, which is never asked the same thing twice."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...core.answers import Answers
from ...core.artifacts import digest
from ...core.chat import Message
from ...core.client import Refused
from ...core.errors import UserError
from ...core.files.remote import redact
from ...core.inputs import find_inputs, find_model
from ...core.progress import counting
from ...core.recipe.endpoint import Endpoint
from ...core.recipe.training import Decoding
from ...core.serving import connect
from ...core.workspace import Workspace
from ..hardware import choose_hardware

LOCAL_BATCH, HOPELESS = 4096, 50
TOO_LONG = {"refused": "The question is too long for the model."}

Questions = dict[str, list[Message]]
Replies = Iterator[tuple[str, dict[str, Any]]]
"""For each question's key, the `text` of the answer and whether it `stopped`, or why it was `refused`."""


class Said(NamedTuple):
    text: str
    """The reply, or why the question was not taken."""
    stopped: bool
    refused: bool
    earlier: bool
    """Whether it was in the store."""

    @classmethod
    def of(cls, reply: dict[str, Any], earlier: bool) -> Self:
        return cls(reply.get("refused") or reply["text"], reply.get("stopped", False), "refused" in reply, earlier)


class ChatModel:
    def __init__(self, workspace: Workspace, model: str, server: Endpoint, decoding: Decoding, seed: int = 0) -> None:
        self.model = model
        self.server = server
        self.decoding = decoding
        self.seed = seed
        self.name = Path(model).name if Path(model).is_absolute() else model
        self.options: dict[str, Any] = {"temperature": decoding.temperature}
        self.options |= {"top_p": decoding.top_p} if decoding.top_p < 1 else {}
        self.options |= {"seed": seed} if decoding.temperature else {}  # Not every server takes a seed.
        self.identity = self.options | {"max_new_tokens": decoding.max_new_tokens}
        if server:
            # Not the address, so that answers outlive a server's move. A file that is served counts by its content.
            own = Path(model).is_absolute() and Path(model).exists()
            self.identity["model"] = find_inputs(workspace, [model]).key if own else redact(model)
        else:
            self.source = find_model(model)
            self.hardware = choose_hardware(workspace.engine)
            self.identity |= {"model": self.source.key, "precision": self.hardware.precision}
        self.answers = Answers(workspace.root / "answers" / digest(self.identity))
        self.key = digest(self.identity, decoding.system)

    def ask(self, conversations: Sequence[list[Message]], scratch: Path, choices: Sequence[str] = ()) -> list[Said]:
        """A local model that is given `choices` says the likeliest of them, so even a small one keeps to a form."""
        asked = list(map(self.decoding.steer, conversations))
        choices = () if self.server else choices
        keys = [digest(own[0]["content"] if len(own) == 1 else own, *choices) for own in asked]
        known = self.answers.known()
        if questions := {key: messages for key, messages in zip(keys, asked, strict=True) if key not in known}:
            replies = self.ask_server(questions) if self.server else self.ask_here(questions, scratch, choices)
            with self.answers.adding() as add:
                for key, reply in replies:
                    known[key] = reply
                    if "refused" not in reply:  # A server with a longer context may yet take it.
                        add(key, reply)
        return [Said.of(known[key], earlier=key not in questions) for key in keys]

    def ask_server(self, questions: Questions) -> Replies:
        with connect(self.server, self.model) as client:

            def ask(key: str) -> dict[str, Any]:
                try:
                    [reply] = client.chat(questions[key], max_tokens=self.decoding.max_new_tokens, **self.options)
                except Refused as refusal:
                    return {"refused": str(refusal)}
                return {"text": reply.text, "stopped": reply.finish_reason != "length"}

            refusals, update = 0, counting("questions", len(questions))
            for number, (key, reply) in enumerate(client.each(ask, questions), 1):
                yield key, reply
                update(number)
                refusals += "refused" in reply
                if refusals == number == HOPELESS:
                    raise UserError(f"The first {HOPELESS} requests were all refused: {reply['refused']}")

    def ask_here(self, questions: Questions, scratch: Path, choices: Sequence[str]) -> Replies:
        from ..evaluate.likelihood import likeliest_replies
        from ..posttrain.answering import answer

        waiting = iter(questions)
        while keys := list(islice(waiting, LOCAL_BATCH)):
            if choices:
                chosen = likeliest_replies(self.source, [questions[key] for key in keys], choices, self.hardware)
                for key, text in zip(keys, chosen, strict=True):
                    yield key, TOO_LONG if text is None else {"text": text, "stopped": True}
            else:
                rows = [{"key": key, "prompt": questions[key]} for key in keys]
                for row in answer(self.source, rows, 1, self.decoding, [self.seed], self.hardware, scratch):
                    yield row["key"], next(iter(row["samples"]), TOO_LONG)
