"""`herder chat`."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator

from ..core.errors import UserError
from ..core.inputs import find_model
from ..core.recipe.posttrain import Evaluation
from .options import recipe_from
from .terminal import printable


def typed_lines() -> Iterator[str]:
    if sys.stdin.isatty():
        print("Type a message. /new starts over, and /exit or Ctrl-D leaves.", file=sys.stderr)
    try:
        while (line := input("> " if sys.stdin.isatty() else "").strip()) != "/exit":
            if line:
                yield line
    except (EOFError, KeyboardInterrupt):
        return


def chat_command(options: Namespace) -> None:
    recipe, source = recipe_from(options), find_model(options.model)
    from ..models.chat import Conversation
    from ..models.hardware import choose_hardware

    decoding = recipe.posttrain.evaluation if recipe.posttrain else Evaluation()
    conversation = Conversation(source, decoding, choose_hardware(recipe.engine))
    messages = []

    def show(text: str) -> None:
        if not options.json:
            print(printable(text), end="", flush=True)

    for line in typed_lines() if options.prompt is None else [options.prompt]:
        if line == "/new":
            conversation.turns.clear()
            continue
        try:
            conversation.say(line, show)
        except UserError as error:
            if options.prompt is not None or not sys.stdin.isatty():
                raise
            print(error, file=sys.stderr)
        else:
            messages += conversation.turns[-2:]
            show("\n")
    if options.json:
        print(json.dumps({"messages": messages}))
