"""Which device a setting means. Scoring and training ask torch what is present, and must then agree."""

from collections.abc import Sequence

from .errors import UserError


def device_among(wanted: str, present: Sequence[str]) -> str:
    """`present` has the accelerators of this machine, the best first."""
    if wanted == "auto":
        return present[0] if present else "cpu"
    if wanted not in (*present, "cpu"):
        raise UserError(f"The device is set to {wanted}, but torch finds none on this machine. Use auto or cpu.")
    return wanted
