"""`herder explain`."""

from argparse import Namespace
from typing import Any

from ..core.inputs import find_model
from ..models.oracle.explaining import explain
from .options import report
from .terminal import say, table


def explain_command(options: Namespace) -> None:
    report(options, explain(find_model(options.model), options.text), show)


def show(found: dict[str, Any]) -> None:
    say(f"{len(found['tokens'])} tokens: " + " ".join(repr(own["token"]) for own in found["tokens"]))
    rows = (
        (own["layer"], own["step"], " × ".join(map(str, own["shape"])), own["axes"], f"{own['rms']:.3g}")
        for own in found["steps"]
        if not own["layer"] or own["step"] == "residual stream"
    )
    table("Steps (each later layer takes those of layer 0)", [">layer", "step", "shape", "axes", ">RMS"], rows)
    coming = ((repr(own["token"]), str(own["id"]), f"{own['probability']:.2%}") for own in found["next"])
    table("The likeliest next tokens", ["token", ">id", ">probability"], coming)
