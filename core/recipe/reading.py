"""Settings for turning input files into text."""

from typing import Literal

from .fields import Count, Section


class Reading(Section):
    text_column: str = "text"
    """The column that holds the text, in JSON, CSV and Parquet inputs."""
    url_column: str = "url"
    """The column that holds the URL."""
    split_bytes: Count = 16_000_000
    """How many stored bytes of input a worker takes at a time. Larger files are split, and small ones grouped."""
    max_text_bytes: Count = 16_000_000
    """A text file, row or WET record with more text than this is dropped as `oversized`."""


class Extraction(Section):
    extractor: Literal["herder", "trafilatura", "resiliparse"] = "herder"
    """What finds a page's main content. The last two are optional extras."""
    alt_text: bool = False
    """Keep the `alt` text of ordinary images. That of formula images is always kept."""
