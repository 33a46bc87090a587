"""The promotion gate's tests: a permutation test against chance, and paired comparisons of two models.

Both use closed-form variances, so they take O(n log n) time. Predictions may have leading axes, which hold independent
trials on the same labels. Every class must occur in the labels.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr
from scipy.stats import rankdata

from otnn.core.targets import get_target_type

_MIN_STANDARD_ERROR = 1e-12


class Predictions(NamedTuple):
    classes: np.ndarray
    """Shape (..., rows)."""
    probabilities: np.ndarray
    """Shape (..., rows, classes)."""


class Statistic(NamedTuple):
    """An estimate with a normal sampling distribution."""

    value: np.ndarray
    standard_error: np.ndarray

    def compute_probability_below(self, bound: float) -> np.ndarray:
        return ndtr((bound - self.value) / self.standard_error.clip(min=_MIN_STANDARD_ERROR))


class Linearization(NamedTuple):
    """A metric, and each row's first-order contribution to its sampling error."""

    value: np.ndarray
    """Shape (...)."""
    influences: np.ndarray
    """Shape (..., rows). Their sum of squares estimates the variance of `value`."""


type Metric = Callable[[np.ndarray, Predictions], Linearization]


def linearize_auroc(labels: np.ndarray, predictions: Predictions) -> Linearization:
    """Return the mean one-vs-rest AUROC, with the influences of DeLong's method."""
    areas, influences = [], []
    for class_index in get_target_type(predictions.probabilities.shape[-1]).reported_classes:
        scores, is_positive = predictions.probabilities[..., class_index], labels == class_index
        positive_count, negative_count = is_positive.sum(), (~is_positive).sum()
        # A row's rank among all rows, minus its rank on its own side, counts the opposite rows below it.
        lower_counts = rankdata(scores, axis=-1)
        for mask in (is_positive, ~is_positive):
            lower_counts[..., mask] -= rankdata(scores[..., mask], axis=-1)
        ordered_fractions = np.where(is_positive, lower_counts / negative_count, 1 - lower_counts / positive_count)
        area = ordered_fractions[..., is_positive].mean(axis=-1)
        areas.append(area)
        influences.append((ordered_fractions - area[..., None]) / np.where(is_positive, positive_count, negative_count))
    return Linearization(np.mean(areas, axis=0), np.mean(influences, axis=0))


def linearize_macro_f1(labels: np.ndarray, predictions: Predictions) -> Linearization:
    is_true, is_predicted = _encode_one_hot(labels, predictions)
    return _linearize_mean_ratio(2 * is_true * is_predicted, is_true + is_predicted)


def linearize_balanced_accuracy(labels: np.ndarray, predictions: Predictions) -> Linearization:
    """Return the mean of the classes' recalls."""
    is_true, is_predicted = _encode_one_hot(labels, predictions)
    return _linearize_mean_ratio(is_true * is_predicted, is_true)


def _encode_one_hot(labels: np.ndarray, predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
    identity = np.eye(predictions.probabilities.shape[-1])
    return identity[labels], identity[predictions.classes]


def _linearize_mean_ratio(numerators: np.ndarray, denominators: np.ndarray) -> Linearization:
    """Apply the delta method to the mean over classes of a ratio of row sums. Shapes are (..., rows, classes)."""
    totals = denominators.sum(axis=-2, keepdims=True)
    ratios = numerators.sum(axis=-2, keepdims=True) / totals
    influences = (numerators - ratios * denominators) / totals
    return Linearization(ratios.mean(axis=(-2, -1)), influences.mean(axis=-1))


def estimate_difference(metric: Metric, labels: np.ndarray, candidate: Predictions, baseline: Predictions) -> Statistic:
    """Return the candidate's `metric` minus the baseline's. Errors that both models make cancel in its variance."""
    candidate_metric, baseline_metric = metric(labels, candidate), metric(labels, baseline)
    standard_error = np.linalg.norm(candidate_metric.influences - baseline_metric.influences, axis=-1)
    return Statistic(candidate_metric.value - baseline_metric.value, standard_error)


def compute_permutation_auroc(labels: np.ndarray, probabilities: np.ndarray) -> Statistic:
    """Return the mean one-vs-rest AUROC, with its exact standard deviation under permutations of `labels`.

    For two classes this is the Mann-Whitney test, corrected for ties.
    """
    row_count, class_count = probabilities.shape[-2:]
    reported_classes = get_target_type(class_count).reported_classes
    class_sizes = np.bincount(labels, minlength=class_count)
    weights = np.isin(range(class_count), reported_classes) / len(reported_classes)
    # The AUROC is 0.5 plus the sum of each row's term in the column of its label.
    centered_ranks = rankdata(probabilities, axis=-2) - (row_count + 1) / 2
    terms = centered_ranks * weights / (class_sizes * (row_count - class_sizes))
    area = 0.5 + terms[..., np.arange(row_count), labels].sum(axis=-1)
    centered_terms = terms - (terms @ class_sizes / row_count)[..., None]
    variance = (centered_terms**2 @ class_sizes).sum(axis=-1) / (row_count - 1)
    return Statistic(area, np.sqrt(variance))
