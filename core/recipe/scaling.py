"""Settings for the small experiments that decide what to train."""

from .fields import Section


class Scaling(Section):
    pass
