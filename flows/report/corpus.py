"""The corpus's part of a report, as far as the corpus has been built."""

from collections import Counter

from ...core.documents import tally
from .job import Job, Row, Stage

MOST_LANGUAGES, MOST_NOTICES = 15, 20


def built(job: Job) -> list[Stage]:
    """The finished stages of the job's last corpus."""
    stages = [own for own in job.stages if own.manifest and (own.kind == "corpus" or own.files("shards.json"))]
    first = max((number for number, own in enumerate(stages) if own.kind == "extraction"), default=0)
    return [] if job.is_experiment else stages[first:]


def languages(found: dict[str, int], kept: dict[str, int] | None, ratios: dict[str, float]) -> list[Row]:
    """What is kept of each is known only once the corpus is whole."""
    order = sorted(found, key=lambda name: (-(kept or {}).get(name, 0), -found[name]))
    groups = {name: [name] for name in order[:MOST_LANGUAGES]}
    if rest := order[MOST_LANGUAGES:]:
        groups[f"{len(rest)} more" if rest[1:] else rest[0]] = rest
    return [
        {
            "language": title,
            "found": sum(found[name] for name in names),
            "kept": None if kept is None else sum(kept.get(name, 0) for name in names),
            "characters_per_token": ratios.get(title),
        }
        for title, names in groups.items()
    ]


def corpus(job: Job) -> Row | None:
    if not (stages := built(job)):
        return None
    whole = stages[-1].metrics if stages[-1].kind == "corpus" else {}
    steps = whole.get("funnel") or {own.kind: own.manifest["counts"] | own.metrics for own in stages}
    tokens = next((own.metrics for own in job.done("tokens")), {})
    dropped = sum((Counter(step["dropped"]) for step in steps.values()), Counter[str]())
    notices = list(dict.fromkeys(notice for own in stages for notice in own.manifest.get("notices", ())))
    found = steps.get("language", {}).get("languages", {})
    return {
        "whole": bool(whole),
        "counts": tally([*steps.values()][-1]["kept"], dropped),
        "funnel": [
            {"step": name, "read": step["read"], "kept": step["kept"], "lines_removed": step.get("lines_removed", 0)}
            | {"dropped": Counter(step["dropped"]).most_common()}
            for name, step in steps.items()
        ],
        "languages": languages(found, whole.get("languages"), tokens.get("characters_per_token", {})),
        "text_bytes": whole.get("text_bytes"),
        "tokens": tokens.get("tokens"),
        "redacted": Counter(whole.get("redacted", {})).most_common(),
        "benchmarks": steps.get("decontamination", {}).get("benchmarks", []),
        "notices": notices[:MOST_NOTICES],
        "more_notices": len(notices[MOST_NOTICES:]),
    }


def documents(job: Job) -> Row | None:
    """What is known only from the shards themselves."""
    from .histograms import histograms
    from .ledgers import Sample
    from .samples import samples

    if not (totals := corpus(job)):
        return None
    sample = Sample(job, built(job)[-1])
    size = {"shards": sample.shards, "shards_read": len(sample.parts), "rows_read": len(sample.table)}
    size["has_text"] = any(part.text.exists() for part in sample.parts)
    return size | {"histograms": histograms(job, sample.table)} | samples(sample, totals["counts"]["dropped"])
