"""Settings for turning input files into text."""

from typing import Literal

from .fields import Section


class Reading(Section):
    text_column: str = "text"
    """The column that holds the text, in JSON, CSV and Parquet inputs."""
    url_column: str = "url"
    """The column that holds the URL."""


class Extraction(Section):
    extractor: Literal["herder", "trafilatura", "resiliparse"] = "herder"
    """What finds a page's main content. The last two are optional extras."""
    alt_text: bool = False
    """Keep the `alt` text of ordinary images. That of formula images is always kept."""
