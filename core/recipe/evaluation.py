"""Settings for evaluation, verifiers and judges."""

from .fields import Section


class Eval(Section):
    pass
