"""Two models, example by example."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...core.dialogs import Row
from ..judge.judging import Referee, compare
from .estimates import LOWER_IS_BETTER, difference, score_names, sign_test, summarise

POINTS = {"model": 1.0, "tie": 0.5, "versus": 0.0}
Matched = Sequence[tuple[Row, Row]]


def by_scores(matched: Matched) -> tuple[list[Row], Row]:
    """Who wins each example by the task's main score, and the difference in every score."""
    names = score_names([one for one, _ in matched])
    rows = []
    differences = {}
    sign = -1 if names[0] in LOWER_IS_BETTER else 1
    for one, other in matched:
        lead = sign * (one["scores"][names[0]] - other["scores"][names[0]])
        winner = "model" if lead > 0 else "versus" if lead < 0 else "tie"
        rows.append({"eval_id": one["eval_id"], "winner": winner, "model": one["scores"], "versus": other["scores"]})
    for name in names:
        firsts, seconds = zip(*(pair for pair in matched if name in pair[0]["scores"]), strict=True)
        differences[name] = difference(firsts, seconds, name)
    return rows, {"differences": differences}


def by_judge(matched: Matched, judge: Referee, scratch: Path) -> tuple[list[Row], Row]:
    """Of each model's first answers."""
    items = [(one["prompt"], one["samples"][0]["text"], other["samples"][0]["text"]) for one, other in matched]
    rows: list[Row] = []
    for (one, _), (prompt, a, b), found in zip(matched, items, compare(judge, items, scratch), strict=True):
        winner = found.winner and {"a": "model", "b": "versus", "tie": "tie"}[found.winner]
        row = {"eval_id": one["eval_id"], "winner": winner, "prompt": prompt, "model": a, "versus": b}
        row |= {"judge_said": [verdict.said for verdict in found.verdicts], **judge.labelled_by}
        row["swayed"] = found.winner == "tie" and any(verdict.value != "tie" for verdict in found.verdicts)
        rows.append(row | ({"reason": found.fault} if found.fault else {}))
    return rows, judge.labelled_by | {"swayed_by_order": sum(row["swayed"] for row in rows)}


def win_rate(decided: Sequence[Row]) -> Row:
    """A tie counts as half."""
    won = Counter(row["winner"] for row in decided)
    rate = summarise([{"scores": {"win_rate": POINTS[row["winner"]]}} for row in decided])
    counts = {"examples": len(decided), "wins": won["model"], "ties": won["tie"], "losses": won["versus"]}
    return counts | rate | {"p_value": sign_test(won["model"], won["versus"])}
