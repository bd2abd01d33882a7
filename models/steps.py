"""A step that runs a model. Its result depends on the precision, and on nothing else of the hardware."""

from collections.abc import Sequence
from typing import Any, Protocol

from ..core.artifacts import Step
from ..core.workspace import Workspace
from .hardware import Hardware, choose_hardware

VERSION = 3


class Keyed(Protocol):
    @property
    def key(self) -> str: ...


def model_step(
    workspace: Workspace, stage: str, config: dict[str, Any], **inputs: Keyed | Sequence[Keyed] | None
) -> tuple[Step, Hardware]:
    hardware = choose_hardware(workspace.engine)
    keys = {
        name: [own.key for own in given] if isinstance(given, Sequence) else given and given.key
        for name, given in inputs.items()
    }
    return Step(stage, VERSION, config | {"precision": hardware.precision}, keys), hardware
