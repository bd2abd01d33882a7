"""Settings for where corpus jobs run."""

from .fields import Count, Section


class Cluster(Section):
    workers: Count | None = None
    """Processes for corpus jobs. By default one for each core."""
