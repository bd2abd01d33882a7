"""A report is passed around, so all its text is redacted, whatever the corpus's own settings were."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ...core.secrecy import scrub
from ...pipelines.personal.findings import find_personal
from ...pipelines.personal.patterns import KINDS
from ...pipelines.personal.redaction import redact
from ...pipelines.read.columns import SPANS
from ...pipelines.text.cut import cut_lines

LONGEST = 2000
# A fragment can hold a token as a query does, and so can a parameter of the path.
URL_ENDING = re.compile(r"(://[^\s?#;]{0,2000}+)(?:\?|[#;](?=[^\s=]{0,99}=))[^\s'\"<>]*")
# Controls, overrides of the direction of writing, and what UTF-8 cannot hold.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def redacted(batch: pa.Table, cut: pa.ListArray | None = None) -> list[str]:
    """Lines are cut only once the whole text has been searched, since a line of a key looks like nothing alone."""
    batch = batch.append_column("findings", find_personal(batch)["findings"])
    return redact(batch if cut is None else cut_lines(batch, cut), KINDS)[0]["text"].to_pylist()


def shortened(text: str, size: int) -> str:
    """Secrets are taken out before the cut, which could part a password from the @ that marks it."""
    text = URL_ENDING.sub(r"\1?…", scrub(text[: size + LONGEST]))
    return text if len(text) <= size else f"{text[:size]}…"


def texts_of(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from texts_of(part)


def cleaned(report: Any) -> Any:
    """The same values, with every string redacted. Doing it here, once, means that no section can forget to."""
    texts = list(set(texts_of(report)))
    plain = [shortened(printable(text), 2 * LONGEST) for text in texts]
    batch = pa.table({"text": pa.array(plain, pa.large_string()), "spans": pa.array([[]] * len(texts), SPANS)})
    safe = {text: shortened(own, LONGEST) for text, own in zip(texts, redacted(batch), strict=True)}

    def rebuilt(value: Any) -> Any:
        if isinstance(value, dict):
            return {rebuilt(name): rebuilt(own) for name, own in value.items()}
        if isinstance(value, list | tuple):
            return list(map(rebuilt, value))
        return safe[value] if isinstance(value, str) else value

    return rebuilt(report)
