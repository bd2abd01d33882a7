"""What a file's name says about how to read it."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple


class Format(StrEnum):
    WARC = "warc"
    ARC = "arc"
    HTML = "html"
    TEXT = "text"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"
    TSV = "tsv"
    XLSX = "xlsx"
    PARQUET = "parquet"
    ARROW = "arrow"
    UNKNOWN = "unknown"


class Form(NamedTuple):
    format: Format
    compression: str
    """One of the values of `COMPRESSIONS`, or empty."""


COMPRESSIONS = {"gz": "gz", "gzip": "gz", "zst": "zst", "zstd": "zst", "xz": "xz", "bz2": "bz2", "lz4": "lz4"}
PROSE = "txt text md markdown mdx rst adoc org tex readme license licence copying changelog"
SOURCE = """
    asm bash bat c cc cjs clj cmake cpp cs css cu cuh cxx dart dockerfile el erl ex exs f90 fs go gradle groovy h
    hh hpp hs java jl js jsx kt kts lean lisp lua m makefile mjs mk ml mm nim php pl pm proto ps1 py pyi pyx r rb
    rs scala scm scss sh sol sql sv svelte swift tcl tf toml ts tsx v vb vhd vue yaml yml zig zsh
"""
ENDINGS = {
    Format.WARC: "warc wet wat",
    Format.ARC: "arc",
    Format.HTML: "html htm xhtml shtml",
    Format.TEXT: f"{PROSE} {SOURCE}",
    Format.JSON: "json",
    Format.JSONL: "jsonl ndjson jsonlines",
    Format.CSV: "csv",
    Format.TSV: "tsv tab",
    Format.XLSX: "xlsx xlsm",
    Format.PARQUET: "parquet pq",
    Format.ARROW: "arrow feather",
}
FORMATS = {ending: format for format, endings in ENDINGS.items() for ending in endings.split()}
# What follows an ending without changing it: a browser's " (1)" and a shard's "-00001-of-00512".
NUMBERING = re.compile(r"( \(\d+\)|-\d+-of-\d+)$")


def without_compression(name: str) -> str:
    stem, dot, ending = name.rpartition(".")
    return stem if dot and ending.lower() in COMPRESSIONS else name


def ending_of(name: str) -> str:
    """`txt` for `a/b.TXT.gz`, and `makefile` for `Makefile`."""
    return NUMBERING.sub("", without_compression(name).rpartition("/")[2]).rpartition(".")[2].lower()


@lru_cache(maxsize=4096)
def form_of(name: str) -> Form:
    compression = COMPRESSIONS.get(name[len(without_compression(name)) + 1 :].lower(), "")
    return Form(FORMATS.get(ending_of(name), Format.UNKNOWN), compression)
