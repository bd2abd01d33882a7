"""Pages to text, with the spans that are code, formulas and tables."""

from .markup import MAX_PAGE_BYTES
from .page import extract_page, fingerprint
from .plain import find_spans
from .result import Extracted, Unparseable

__all__ = ["MAX_PAGE_BYTES", "Extracted", "Unparseable", "extract_page", "find_spans", "fingerprint"]
