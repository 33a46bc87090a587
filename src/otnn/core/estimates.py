"""Scores with intervals: what a sample of labeled rows says about a model's scores on all such rows."""

from collections.abc import Sequence

import numpy as np

from otnn.core.bootstrap import RESAMPLE_COUNT, compute_percentile_interval
from otnn.core.metrics import (
    Scores,
    compute_class_rates,
    compute_confusion_matrix,
    compute_metrics,
    reduce_class_rates,
)
from otnn.core.targets import get_target_type

INTERVAL_LEVEL = 0.95
_OUT_OF_FOLD_DESIGN_EFFECT = 1.5
"""The number of out-of-fold rows that count as one. The folds share training rows, and none is the stored model."""


def estimate_scores(
    labels: np.ndarray, predictions: np.ndarray, probabilities: np.ndarray, is_out_of_fold: bool = False
) -> Scores:
    """Return `compute_metrics`, with `NAME_low` and `NAME_high` for `f1`, `precision`, `recall` and `macro_f1`."""
    scores = compute_metrics(labels, predictions, probabilities)
    counts = compute_confusion_matrix(labels, predictions, probabilities.shape[1])
    return _add_intervals(scores, reduce_class_rates(_sample_class_rates(counts, is_out_of_fold)))


def estimate_class_scores(
    labels: np.ndarray, predictions: np.ndarray, class_names: Sequence[str], is_out_of_fold: bool = False
) -> dict[str, Scores]:
    """Return each class's `f1`, `precision` and `recall` with their bounds, and its rows as `positive_count`.

    The result is empty for a binary target, whose `estimate_scores` are those of its positive class.
    """
    if get_target_type(len(class_names)).has_threshold:
        return {}
    counts = compute_confusion_matrix(labels, predictions, len(class_names))
    rates, samples = compute_class_rates(counts), _sample_class_rates(counts, is_out_of_fold)
    return {
        class_name: _add_intervals(
            {**{name: float(rates[name][index]) for name in rates}, "positive_count": int(counts[index].sum())},
            {name: samples[name][:, index] for name in samples},
        )
        for index, class_name in enumerate(class_names)
    }


def get_interval(scores: Scores, name: str) -> tuple[float, float] | None:
    """Return the bounds of one of the results of `estimate_scores`, or None if it has none."""
    low, high = scores.get(f"{name}_low"), scores.get(f"{name}_high")
    return None if low is None or high is None else (low, high)


def collect_intervals(scores: Scores) -> dict[str, tuple[float, float]]:
    """Return the bounds of each result of `estimate_scores` that has them."""
    return {name: bounds for name in scores if (bounds := get_interval(scores, name))}


def _sample_class_rates(counts: np.ndarray, is_out_of_fold: bool) -> dict[str, np.ndarray]:
    """Sample from the Dirichlet posterior of the confusion matrix, whose prior has one row of each class.

    For two classes, precision and recall get Jeffreys intervals. Unlike bootstrap intervals, these keep their coverage
    when a cell has few rows or none.
    """
    generator = np.random.default_rng(0)
    effective_counts = counts / _OUT_OF_FOLD_DESIGN_EFFECT if is_out_of_fold else counts
    return compute_class_rates(
        generator.gamma(effective_counts + 1 / len(counts), size=(RESAMPLE_COUNT, *counts.shape))
    )


def _add_intervals(scores: Scores, samples: dict[str, np.ndarray]) -> Scores:
    """Each interval is extended to its point estimate, which the prior excludes at 0 and at 1."""
    bounds: Scores = {}
    for name, values in samples.items():
        low, high = compute_percentile_interval(values, INTERVAL_LEVEL)
        score = scores[name] or 0.0
        bounds |= {f"{name}_low": min(low, score), f"{name}_high": max(high, score)}
    return scores | bounds
