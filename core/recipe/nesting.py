"""Which settings hold sections of their own."""

from collections.abc import Sequence
from typing import Any, get_args, get_origin

from .fields import Section


def is_collection(section: type[Section], key: Any) -> bool:
    field = section.model_fields.get(key)
    return bool(field and get_origin(field.annotation) in (dict, tuple))


def subsection(section: type[Section], key: Any) -> type[Section] | None:
    if key not in section.model_fields or is_collection(section, key):
        return None
    kind = section.model_fields[key].annotation
    return section_among((kind, *get_args(kind)))


def member(section: type[Section], key: Any) -> type[Section] | None:
    """The kind of section of which a setting is a list or a table."""
    return section_among(get_args(section.model_fields[key].annotation)) if is_collection(section, key) else None


def section_among(kinds: Sequence[Any]) -> type[Section] | None:
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)), None)
