"""A corpus's data card, from its stages' measurements."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

MOST_ROWS = 30
HEAD = """---
tags: [herder]
configs:
- config_name: default
  data_files: documents/*.parquet
---

"""
NO_SEARCH = "No benchmark was looked for. `corpus.decontamination.benchmarks` names some."


def cell(value: Any) -> str:
    """Names come from the crawl and from users' files, and must not become markup."""
    if isinstance(value, int):
        return f"{value:,}"
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", re.sub(r"[\x00-\x20\x7f-\x9f]+", " ", value))


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in [columns, ["---"] * len(columns), *rows])


def largest(counts: dict[str, int], total: int) -> list[tuple[str, int, str]]:
    rows = Counter(counts).most_common(MOST_ROWS)
    rows += [("(all others)", rest)] if (rest := total - sum(count for _, count in rows)) else []
    return [(name, count, f"{count / total:.1%}") for name, count in rows]


def corpus_sections(corpus: dict[str, Any], tokens: dict[str, Any] | None) -> dict[str, str]:
    steps = corpus["funnel"]
    kept, ratios = [*steps.values()][-1]["kept"], (tokens or {}).get("characters_per_token", {})
    funnel = (
        (name, step["read"], step["kept"], ", ".join(f"{count:,} {why}" for why, count in step["dropped"].items()))
        for name, step in steps.items()
    )
    read = steps.get("language", {}).get("languages", {})
    languages = (
        (name, read.get(name, ""), count, share, f"{ratios[name]:.2f}" if name in ratios else "")
        for name, count, share in largest(corpus.get("languages", {}), kept)
    )
    sections = {
        "": f"{kept:,} documents, with {corpus['text_bytes'] / 1e6:,.1f} MB of text"
        + (f" and {tokens['tokens']:,} tokens of a vocabulary of {tokens['vocabulary']:,}." if tokens else ".")
        + " Made with herder. `manifest.json` has the settings and every count.",
        "Sources": table(["Source", "Documents", "Share"], largest(corpus.get("sources", {}), kept)),
        "Funnel": table(["Step", "Read", "Kept", "Dropped"], funnel),
        "Languages": table(["Language", "Read", "Kept", "Share", "Characters per token"], languages),
    }
    if "topic" in steps:
        topics = largest(steps["topic"]["topics"], steps["topic"]["kept"])
        sections["Topics"] = "By a classifier.\n\n" + table(["Topic", "Documents", "Share"], topics)
    return sections


def natural_mix(corpus: dict[str, Any], tokens: dict[str, Any] | None) -> str:
    counts, unit = (tokens["domains"], "Tokens") if tokens else (corpus["domains"], "Documents")
    return "The corpus's own shares.\n\n" + table(["Domain", unit, "Share"], largest(counts, sum(counts.values())))


def mix_rows(mix: dict[str, Any], budget: int | None) -> list[tuple[Any, ...]]:
    rows = []
    for group, share in Counter(mix["weights"]).most_common(MOST_ROWS):
        epochs = f"{share * budget / mix['tokens'][group]:.2f}" if budget else ""
        rows.append((group, f"{share:.1%}", mix["tokens"][group], mix["validation_tokens"].get(group, 0), epochs))
    return rows


def weighed_mix(phases: dict[str, Any], budget: dict[str, Any]) -> str:
    parts = [
        f"With no document seen over {budget['max_epochs']:g} times, this mix gives up to {budget['max_tokens']:,} "
        f"tokens. The first to run out is {cell(budget['scarcest'])}."
    ]
    for name, mix in phases.items():
        asked = budget["budgets"].get(name)
        parts.append(f"### {name.replace('_', ' ').capitalize()}" + (f": {asked:,} tokens" if asked else ""))
        parts.append(table(["Group", "Share", "Tokens it has", "Held out", "Epochs"], mix_rows(mix, asked)))
        if topics := mix.get("topics"):
            parts.append("Capped topics: " + ", ".join(f"{share:.1%} {cell(t)}" for t, share in topics.items()) + ".")
        if barred := mix.get("benchmark_training_documents"):
            parts.append(f"{barred:,} documents that hold examples of benchmarks' training sets are left out.")
    return "\n\n".join(parts)


def contamination(search: dict[str, Any]) -> str:
    rows = (
        [own["name"] + " (training set)" * own["training_set"]]
        + [own[name] for name in ("examples", "too_short", "found", "documents")]
        + [f"{own['mean_coverage']:.1%}"]
        for own in search["benchmarks"]
    )
    return (
        f"Coverage is the share of an example's words under {search['ngram']}-grams that the corpus had before this "
        f"step. Documents that hold a test example were {'dropped' if search['removed'] else 'NOT dropped'}. Those "
        "that hold a training example are kept out of annealing. `contamination.jsonl` lists the examples.\n\n"
    ) + table(["Benchmark", "Examples", "Too short to find", "Found", "In documents", "Mean coverage"], rows)


def data_card(corpus: dict[str, Any] | None, tokens: dict[str, Any] | None, mix: dict[str, Any] | None) -> str:
    """From the metrics of the export and of tokenising, and from the summary of a mix."""
    sections = corpus_sections(corpus, tokens) if corpus else {}
    sections["Mix"] = weighed_mix(mix["phases"], mix["budget"]) if mix else natural_mix(corpus or {}, tokens)
    if corpus:
        search = corpus["funnel"].get("decontamination")
        sections["Contamination"] = contamination(search) if search else NO_SEARCH
    parts = (f"## {title}\n\n{text}" if title else text for title, text in sections.items())
    return "\n\n".join(["# Data card", *parts]) + "\n"
