"""Beam's options, parsed once for all the jobs of a runner."""

from functools import cache
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions


class ReusedOptions(PipelineOptions):
    """Beam builds an argument parser for each look at its options, which is half the time of a small job.

    Views share their values with what they view, so one of each kind is enough.
    """

    def __deepcopy__(self, _: Any) -> "ReusedOptions":
        return self

    @cache  # noqa: B019  There is one for each cluster.
    def view_as(self, cls: Any) -> Any:  # type: ignore[override]
        return super().view_as(cls)

    @cache  # noqa: B019
    def get_all_options(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().get_all_options(*args, **kwargs)
