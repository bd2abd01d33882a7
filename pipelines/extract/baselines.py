"""The two other extractors that a recipe can choose."""

import warnings
from functools import cache
from importlib import import_module, metadata
from types import ModuleType

from ...core.errors import UserError


def missing(name: str) -> UserError:
    return UserError(f"The {name} extractor is not installed. In herder's folder, run: pip install '.[{name}]'")


@cache
def load(module: str) -> ModuleType:
    try:
        with warnings.catch_warnings(action="ignore"):  # trafilatura's downloader warns of what it lacks.
            return import_module(module)
    except ImportError as error:
        raise missing(module.partition(".")[0]) from error


def installed_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError as error:
        raise missing(name) from error


def baseline_text(name: str, html: str, alt_text: bool) -> str:
    if name == "trafilatura":
        text = load("trafilatura").extract(html, include_comments=False, include_images=alt_text) or ""
    else:
        extract = load("resiliparse.extract.html2text").extract_plain_text
        text = extract(html, main_content=True, alt_texts=alt_text, list_bullets=False)
    return text.replace("\0", "").encode(errors="replace").decode().strip("\n")
