"""Number formatting that terminals, reports and model cards share."""

from collections.abc import Mapping

type _Scores = Mapping[str, float | None]

METRIC_TITLES = {
    "f1": "F1",
    "precision": "precision",
    "recall": "recall",
    "macro_f1": "macro-F1",
    "auroc": "AUROC",
    "average_precision": "average precision",
}


def format_percent(fraction: float | None) -> str:
    """Format a fraction as a percentage with one decimal and no sign, or as "n/a" for None."""
    return "n/a" if fraction is None else f"{100 * fraction:.1f}"


def format_estimate(scores: _Scores, name: str) -> str:
    """Format a score as "61.2 (50.3 to 70.9)". Its interval is left out if `scores` has none."""
    score, low, high = (scores.get(key) for key in (name, f"{name}_low", f"{name}_high"))
    if low is None or high is None:
        return format_percent(score)
    return f"{format_percent(score)} ({format_percent(low)} to {format_percent(high)})"


def format_count(count: float | None) -> str:
    return "n/a" if count is None else f"{count:,.0f}"


def format_score_summary(scores: _Scores) -> str:
    """Format as "F1 61.2 (50.3 to 70.9), precision 55.0, recall 69.0, 42 positives", with the parts that exist."""
    parts = [f"F1 {format_estimate(scores, 'f1')}"]
    parts += [f"{name} {format_percent(scores[name])}" for name in ("precision", "recall") if name in scores]
    if (positive_count := scores.get("positive_count")) is not None:
        parts.append(f"{format_count(positive_count)} positives")
    return ", ".join(parts)
