"""The promotion gate: pure functions that decide whether a candidate may replace the champion."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import ndtri

from otnn.core.estimates import estimate_class_scores, estimate_scores
from otnn.core.formatting import format_estimate, format_percent, format_score_summary
from otnn.core.metrics import compute_class_rates, compute_confusion_matrix, compute_constant_metrics, is_single_class
from otnn.core.targets import get_target_type
from otnn.registry.statistics import (
    Metric,
    Predictions,
    Statistic,
    compute_permutation_auroc,
    estimate_difference,
    linearize_auroc,
    linearize_balanced_accuracy,
    linearize_macro_f1,
)

MIN_CLASS_ROW_COUNT = 5
CHANCE_CONFIDENCE = 0.99
# A candidate is worse in a metric if, with at least WORSE_PROBABILITY, it is more than TIE_MARGIN below the champion.
TIE_MARGIN = 0.01
WORSE_PROBABILITY = 0.6
COMPARED_METRICS: dict[str, Metric] = {
    "AUROC": linearize_auroc,
    "macro-F1": linearize_macro_f1,
    # If positives are rare, a threshold that loses most of the recall barely changes macro-F1.
    "balanced accuracy": linearize_balanced_accuracy,
}
# The tolerances between recorded and recomputed scores. A machine without bf16 rounds differently.
MEAN_SCORE_TOLERANCE = 0.005
MAX_SCORE_TOLERANCE = 0.05

_DIFFERENCE_INTERVAL_LEVEL = 0.9
_MORE_ROWS_ADVICE = "add them with `otnn data add --append`, or pass a labeled file with --on"


@dataclass
class GateResult:
    findings: list[str] = field(default_factory=list)
    """The measurements, as sentences."""
    failures: list[str] = field(default_factory=list)
    """The reasons to refuse the candidate, as sentences; empty if it passes."""

    def __iadd__(self, other: GateResult) -> Self:
        self.findings += other.findings
        self.failures += other.failures
        return self


def evaluate_gate(
    labels: np.ndarray,
    class_names: Sequence[str],
    candidate: Predictions,
    champion: Predictions | None = None,
    floors: Mapping[str, float] | None = None,
) -> GateResult:
    """Compare the candidate with chance, with `floors`, and with the champion if there is one.

    Args:
        labels: The class index of each row. Neither model may have trained on these rows.
        class_names: The name of each class index.
        candidate: The candidate's predictions for the rows.
        champion: The champion's predictions for the same rows.
        floors: The lowest acceptable `precision` or `recall`, of the positive class or else of every class.
    """
    result = GateResult(_describe_scores("The candidate", labels, class_names, candidate))
    if champion:
        result.findings += _describe_scores("The champion", labels, class_names, champion)
    result.failures += _check_floors(labels, class_names, candidate, floors or {})
    if failures := _check_class_sizes(labels, class_names):
        result.failures += failures
        return result
    result += _compare_with_chance(labels, candidate)
    if champion:
        result += _compare_with_champion(labels, candidate, champion)
    return result


def compute_required_auroc(permutation_auroc: Statistic) -> np.ndarray:
    """Return the AUROC that chance exceeds with probability 1 - `CHANCE_CONFIDENCE`."""
    return 0.5 + ndtri(CHANCE_CONFIDENCE) * permutation_auroc.standard_error


def is_probably_worse(difference: Statistic) -> np.ndarray:
    return difference.compute_probability_below(-TIE_MARGIN) >= WORSE_PROBABILITY


def _describe_scores(subject: str, labels: np.ndarray, names: Sequence[str], predictions: Predictions) -> list[str]:
    scores = estimate_scores(labels, predictions.classes, predictions.probabilities)
    summary = f"{subject} scores {format_score_summary(scores)}; macro-F1 {format_estimate(scores, 'macro_f1')}."
    class_scores = estimate_class_scores(labels, predictions.classes, names)
    return [summary, *(f"  {name!r}: {format_score_summary(row)}." for name, row in class_scores.items())]


def _check_floors(
    labels: np.ndarray, class_names: Sequence[str], candidate: Predictions, floors: Mapping[str, float]
) -> list[str]:
    class_rates = compute_class_rates(compute_confusion_matrix(labels, candidate.classes, len(class_names)))
    return [
        f"Its {score_name} for {class_names[index]!r} is {format_percent(score)}, "
        f"below the floor of {format_percent(floor)}."
        for score_name, floor in floors.items()
        for index in get_target_type(len(class_names)).reported_classes
        if (score := class_rates[score_name][index]) < floor
    ]


def _check_class_sizes(labels: np.ndarray, class_names: Sequence[str]) -> list[str]:
    class_sizes = np.bincount(labels, minlength=len(class_names))
    smallest_size = int(class_sizes.min())
    if smallest_size >= MIN_CLASS_ROW_COUNT:
        return []
    small_classes = [
        f"{size} of {name!r}" for name, size in zip(class_names, class_sizes, strict=True) if size < MIN_CLASS_ROW_COUNT
    ]
    required_rows = "more rows"
    if smallest_size:
        required_rows = f"about {math.ceil(MIN_CLASS_ROW_COUNT / smallest_size * 10) / 10:g} times as many rows"
    return [
        f"The gate needs {MIN_CLASS_ROW_COUNT} rows of each class, and its {len(labels):,} rows have "
        f"{' and '.join(small_classes)}. That takes {required_rows}, sampled at random: {_MORE_ROWS_ADVICE}."
    ]


def _compare_with_chance(labels: np.ndarray, candidate: Predictions) -> GateResult:
    auroc = compute_permutation_auroc(labels, candidate.probabilities)
    required_auroc = float(compute_required_auroc(auroc))
    constant_macro_f1 = compute_constant_metrics(labels, candidate.probabilities.shape[1])["macro_f1"] or 0.0
    result = GateResult()
    result.findings.append(
        f"Its AUROC is {format_percent(float(auroc.value))}. Chance stays below {format_percent(required_auroc)} with "
        f"{CHANCE_CONFIDENCE:.0%} confidence, and the best constant has macro-F1 {format_percent(constant_macro_f1)}."
    )
    if auroc.value <= required_auroc:
        advice = f" More labeled rows could show that it does: {_MORE_ROWS_ADVICE}." if auroc.value > 0.5 else ""
        result.failures.append(f"It does not beat chance with confidence.{advice}")
    if is_single_class(candidate.classes):
        result.failures.append("It gives every row the same class.")
    elif linearize_macro_f1(labels, candidate).value <= constant_macro_f1:
        result.failures.append("It does not beat the best constant.")
    return result


def _compare_with_champion(labels: np.ndarray, candidate: Predictions, champion: Predictions) -> GateResult:
    result, worse_metric_names, is_clearly_worse = GateResult(), [], False
    for metric_name, metric in COMPARED_METRICS.items():
        difference = estimate_difference(metric, labels, candidate, champion)
        radius = ndtri((1 + _DIFFERENCE_INTERVAL_LEVEL) / 2) * difference.standard_error
        low, high = difference.value - radius, difference.value + radius
        if is_probably_worse(difference):
            worse_metric_names.append(metric_name)
            is_clearly_worse |= bool(high < 0)
            outcome = "worse" if high < 0 else "probably worse"
        else:
            outcome = "better" if low > 0 else "no clear difference"
        result.findings.append(
            f"Difference in {metric_name} {100 * difference.value:+.1f} "
            f"({_DIFFERENCE_INTERVAL_LEVEL:.0%} interval {100 * low:+.1f} to {100 * high:+.1f}): {outcome}."
        )
    if worse_metric_names:
        advice = "" if is_clearly_worse else f" More labeled rows would settle it: {_MORE_ROWS_ADVICE}."
        result.failures.append(f"It is probably worse than the champion in {', '.join(worse_metric_names)}.{advice}")
    return result


def check_reproducibility(recorded_scores: np.ndarray, recomputed_scores: np.ndarray) -> list[str]:
    """Return a failure message unless the two arrays match within the tolerances."""
    if not len(recorded_scores):
        return ["None of its recorded test rows is still in the corpus, so its scores cannot be checked."]
    errors = np.abs(recorded_scores - recomputed_scores)
    if errors.mean() <= MEAN_SCORE_TOLERANCE and errors.max() <= MAX_SCORE_TOLERANCE:
        return []
    return [
        f"It does not reproduce its recorded scores: the mean absolute difference is {errors.mean():.3f} "
        f"(limit {MEAN_SCORE_TOLERANCE}), and the maximum {errors.max():.3f} (limit {MAX_SCORE_TOLERANCE})."
    ]
