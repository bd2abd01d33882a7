"""Tell source code from prose, by a file's name or by its lines."""

import re

from .tags import names

SUFFIXES = names(
    "asm bash bat c cc cjs clj cmake cpp cs css cu cuh cxx dart el erl ex exs f90 go gradle groovy h hpp hs ini java "
    "jl js jsx kt kts lean lisp lua m mjs ml nim php pl pm proto ps1 py pyi pyx r rb rs sass scala scm scss sh sol "
    "sql sv svelte swift tcl tf toml ts tsx v vb vhd vue yaml yml zig zsh"
)
FILE_NAMES = names("makefile dockerfile cmakelists.txt gemfile rakefile")
SAMPLE_BYTES = 8000
STATEMENT = re.compile(
    rb"""[ \t]*+(?:
        [)\]}]++[;,]?[ \t]*$ | [{\[]$ | </?[a-zA-Z][^>\n]*+>$
      | \#[ ]?(?:include[ ]?[<"]|define[ ][A-Z_]|ifn?def[ ]|endif|pragma[ ]) | @[\w.]++(?:\(|$) | >>>[ ] | \$[ ][a-z.]
      | (?:def|fn|func|function|async[ ]def)[ ][\w.]++[(<] | class[ ]\w++[(:]
      | (?:import|package)[ ][\w.]++(?:[ ]as[ ]\w+)?;?$
      | from[ ][\w.]++[ ]import[ ] | (?:else|try|finally):$ | (?:pass|break|continue|end|fi|done|return(?:[ ]\S++)?);?$
      | (?:if|elif|while|with|except|return|raise|assert|yield)[ ](?=[^\n]{0,80}?(?:\w[(\[_]|[=<>]|\w\.\w|[ ][-+*/][ ]))
      | for[ ][\w, ()]{1,40}[ ]in[ ][^\n]{1,100}:$ | (?:if|elif|while|except)[ ](?:not[ ])?\w++:$
      | (?:SELECT|FROM|WHERE|INSERT[ ]INTO|CREATE[ ]TABLE|(?:GROUP|ORDER)[ ]BY)[ ][^\n]{0,40}[a-z*]
      | (?:(?:let|var|const|export|local)[ ])?[a-zA-Z_$][\w.$\[\]"']*+(?::[ ][\w\[\]]++)?[ ]?[-+*/|:]?=[ ]?[^\s=]
      | [a-zA-Z_$][\w.:$>-]*+\((?!s\))[^\n]*[(){;,]$ | "[^"\n]++":[ ] | [a-z-]++:[ ]?[^ \n;]++(?:[ ][^ \n;]++){0,3};$
      | (?=[^\n]{1,200}$)(?:[^\n]*\{$ | (?=[^\n]*;$)[^\n]*?(?:\w[(\[]|=|::|<<|\w_\w|\+\+))
    )""",
    re.VERBOSE,
)
COMMENT = re.compile(rb"[ \t]*(?:#|//|/?\*|--)")
LONG_COMMENT = re.compile(rb'""".*?(?:"""|\Z)|^[ \t]*/\*.*?(?:\*/|\Z)', re.DOTALL | re.MULTILINE)
SENTENCE = re.compile(rb"(?:[A-Za-z\x80-\xff']++[,.]? ){6}|[\xe0-\xef][\x80-\xff]{29}")


def has_source_name(name: str) -> bool:
    # An address that ends in .php or .pl says how a page was made, not what it holds.
    if name.startswith(("http://", "https://")):
        return False
    file = name.lower().rpartition("/")[2]
    for compression in (".gz", ".zst", ".xz", ".bz2"):
        file = file.removesuffix(compression)
    return file in FILE_NAMES or ("." in file and file.rpartition(".")[2] in SUFFIXES)


def is_statement(line: bytes) -> bool:
    return STATEMENT.match(line[:400].rstrip()) is not None


def is_prose(line: bytes) -> bool:
    return SENTENCE.search(line, 0, 200) is not None and not COMMENT.match(line) and not is_statement(line)


def looks_like_source(data: bytes) -> bool:
    if data.startswith((b"#!/", b"#! /", b"<?php")):
        return True
    lines = LONG_COMMENT.sub(b"", data[: 4 * SAMPLE_BYTES])[:SAMPLE_BYTES].splitlines()
    lines = [line for line in lines if line.strip() and (not COMMENT.match(line) or is_statement(line))]
    statements = sum(map(is_statement, lines))
    if statements < max(2, 0.35 * len(lines)):
        return False
    # Prose within a program is indented, as part of a string.
    return sum(is_prose(line) for line in lines if not line[:1].isspace()) <= len(lines) // 50
