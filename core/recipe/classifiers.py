"""Settings for classifying documents."""

from .fields import OptionalFile, Section, Share


class Quality(Section):
    model: OptionalFile = None
    """A fastText classifier. Without one, herder's own scores English prose."""
    label: str = "__label__high"
    """The label whose probability is the score."""
    threshold: Share = 0.0
    """Drop documents that score lower."""


class Classification(Section):
    """The settings of `corpus` that follow the heuristics."""

    quality: Quality | None = Quality()


class Classifier(Section):
    """Labelling documents, and training a classifier on them."""
