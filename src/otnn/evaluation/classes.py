"""Per-class analyses of test predictions: confusion matrices and precision-recall curves."""

import numpy as np

from otnn.core.metrics import compute_class_rates, compute_confusion_matrix
from otnn.evaluation.experiment import EntryResult, RunPredictions

RECALL_GRID = np.linspace(0.01, 1, 100)


def compute_mean_confusion_matrix(entry: EntryResult) -> np.ndarray:
    """Return the confusion matrix averaged over the entry's seeds."""
    return _compute_confusion_matrices(entry).mean(axis=0)


def compute_seed_class_rates(entry: EntryResult) -> dict[str, np.ndarray]:
    """Return `f1`, `precision` and `recall`, each of shape (seeds, classes)."""
    return compute_class_rates(_compute_confusion_matrices(entry))


def compute_class_counts(entry: EntryResult) -> np.ndarray:
    """Return the number of test rows of each class."""
    return np.bincount(entry.run_predictions[0].labels, minlength=len(entry.class_names))


def compute_constant_class_rates(class_counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return each class's `f1`, `precision` and `recall` if it is predicted for every row."""
    matrices = class_counts[None, :, None] * np.eye(len(class_counts))[:, None, :]
    return {name: rates.diagonal() for name, rates in compute_class_rates(matrices).items()}


def compute_mean_precisions(entry: EntryResult, class_index: int) -> np.ndarray:
    """Return `compute_precisions` averaged over the entry's seeds."""
    return np.mean([compute_precisions(run, class_index) for run in entry.run_predictions], axis=0)


def compute_precisions(run: RunPredictions, class_index: int) -> np.ndarray:
    """Return the one-vs-rest precision at the highest threshold that reaches each recall of `RECALL_GRID`."""
    scores = run.probabilities[:, class_index]
    positive_scores = np.sort(scores[run.labels == class_index])
    all_scores = np.sort(scores)
    # Rounding keeps a product such as 7.000000000000001 from requiring an extra row.
    required_counts = np.ceil(np.round(RECALL_GRID * len(positive_scores), 9)).astype(int)
    thresholds = positive_scores[len(positive_scores) - required_counts]
    true_positive_counts = len(positive_scores) - np.searchsorted(positive_scores, thresholds)
    predicted_counts = len(all_scores) - np.searchsorted(all_scores, thresholds)
    return true_positive_counts / predicted_counts


def _compute_confusion_matrices(entry: EntryResult) -> np.ndarray:
    class_count = len(entry.class_names)
    return np.array(
        [compute_confusion_matrix(run.labels, run.predictions, class_count) for run in entry.run_predictions]
    )
