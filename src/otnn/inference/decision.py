"""The rule that maps calibrated probabilities to classes, and the search for its threshold."""

from dataclasses import dataclass

import numpy as np

from otnn.errors import OtnnError

_PRIOR_POSITIVE_COUNT = 20


@dataclass(frozen=True)
class DecisionRule:
    threshold: float | None = None
    """The lowest probability at which class 1 is predicted; None predicts the most likely class."""

    def predict_classes(self, probabilities: np.ndarray) -> np.ndarray:
        if self.threshold is None:
            return probabilities.argmax(axis=1)
        return (probabilities[:, 1] >= self.threshold).astype(np.int64)


def find_f1_threshold(scores: np.ndarray, f1_weight: float) -> float:
    """Return the threshold that maximizes the expected `f1_weight` * F1 + (1 - `f1_weight`) * macro-F1.

    Each calibrated score substitutes for its row's label, which has far less variance on a hundred rows.
    """
    sorted_scores = np.sort(scores)[::-1]
    row_count = len(sorted_scores)
    flagged_counts = np.arange(1, row_count + 1)
    true_positives = np.cumsum(sorted_scores)
    positive_count = true_positives[-1]
    negative_count = row_count - positive_count
    true_negatives = negative_count - (flagged_counts - true_positives)

    positive_f1 = 2 * true_positives / (flagged_counts + positive_count)
    negative_f1 = 2 * true_negatives / (row_count - flagged_counts + negative_count).clip(min=1e-12)
    objective = f1_weight * positive_f1 + (1 - f1_weight) * (positive_f1 + negative_f1) / 2
    cut_indices = _find_cut_indices(sorted_scores)
    return _compute_threshold_below(sorted_scores, cut_indices[objective[cut_indices].argmax()])


def find_constrained_threshold(
    scores: np.ndarray, labels: np.ndarray, precision: float | None, recall: float | None
) -> float:
    """Return the lowest threshold that meets `precision`, or the highest that meets `recall`, on validation rows.

    Each row counts as a blend of its label and its calibrated score. The score's weight, 20 / (positives + 20),
    is large when a single positive would move the threshold far.
    """
    goals = [goal for goal in (precision, recall) if goal is not None]
    if len(goals) != 1 or not 0 < goals[0] <= 1:
        raise OtnnError(
            f"Give either a precision or a recall, > 0 and <= 1; got precision={precision}, recall={recall}."
        )
    score_weight = _PRIOR_POSITIVE_COUNT / (labels.sum() + _PRIOR_POSITIVE_COUNT)
    soft_labels = score_weight * scores + (1 - score_weight) * labels
    order = np.argsort(-scores, kind="stable")
    sorted_scores = scores[order]
    cut_indices = _find_cut_indices(sorted_scores)
    true_positives = np.cumsum(soft_labels[order])[cut_indices]

    if recall is not None:
        cut_index = cut_indices[true_positives >= recall * true_positives[-1]][0]
        return _compute_threshold_below(sorted_scores, cut_index)
    precisions = true_positives / (cut_indices + 1)
    if precisions.max() < precision:
        best_precision = np.floor(100 * precisions.max()) / 100
        raise OtnnError(
            f"No threshold meets a precision of {precision} on validation. The best is {best_precision:.2f}."
        )
    return _compute_threshold_below(sorted_scores, cut_indices[precisions >= goals[0]][-1])


def _find_cut_indices(sorted_scores: np.ndarray) -> np.ndarray:
    """Return the indices in descending scores after which a threshold can lie."""
    return np.flatnonzero(np.append(sorted_scores[1:] < sorted_scores[:-1], True))


def _compute_threshold_below(sorted_scores: np.ndarray, index: int) -> float:
    next_score = sorted_scores[index + 1] if index + 1 < len(sorted_scores) else 0
    return float((sorted_scores[index] + next_score) / 2)
