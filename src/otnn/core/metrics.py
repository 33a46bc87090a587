"""Classification metrics. Class 1 is the positive class of a binary target; every score is in [0, 1]."""

from collections.abc import Callable, Sequence

import numpy as np

from otnn.core.targets import get_target_type

type Scores = dict[str, int | float | None]
SCORE_NAMES = ("f1", "macro_f1", "auroc")


def compute_confusion_matrix(labels: np.ndarray, predictions: np.ndarray, class_count: int) -> np.ndarray:
    """Return counts with one row per true class and one column per predicted class."""
    counts = np.bincount(labels * class_count + predictions, minlength=class_count**2)
    return counts.reshape(class_count, class_count)


def compute_class_rates(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return each class's `f1`, `precision` and `recall` from confusion matrices of shape (..., classes, classes).

    A rate whose denominator is 0 is 0.
    """
    true_positives = np.diagonal(counts, axis1=-2, axis2=-1)
    predicted_counts, true_counts = counts.sum(axis=-2), counts.sum(axis=-1)
    return {
        "f1": 2 * true_positives / (predicted_counts + true_counts).clip(min=1e-300),
        "precision": true_positives / predicted_counts.clip(min=1e-300),
        "recall": true_positives / true_counts.clip(min=1e-300),
    }


def reduce_class_rates(class_rates: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Average the result of `compute_class_rates` over the reported classes, and add `macro_f1`."""
    reported_classes = get_target_type(class_rates["f1"].shape[-1]).reported_classes
    rates = {name: values[..., reported_classes].mean(axis=-1) for name, values in class_rates.items()}
    return rates | {"macro_f1": class_rates["f1"].mean(axis=-1)}


def compute_class_f1(labels: np.ndarray, predictions: np.ndarray, class_count: int) -> np.ndarray:
    """Return each class's F1; 0 for a class that is neither present nor predicted."""
    return compute_class_rates(compute_confusion_matrix(labels, predictions, class_count))["f1"]


def compute_macro_f1(labels: np.ndarray, predictions: np.ndarray, class_count: int) -> float:
    return float(compute_class_f1(labels, predictions, class_count).mean())


def compute_f1(labels: np.ndarray, predictions: np.ndarray, class_count: int) -> float:
    """Return the positive class's F1 for a binary target, and macro-F1 for a multiclass one."""
    return float(get_target_type(class_count).reduce_f1(compute_class_f1(labels, predictions, class_count)))


def compute_auroc(labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    """Return the mean one-vs-rest AUROC over the reported classes in `labels`; None if `labels` has one class."""

    def compute_area(positive_scores: np.ndarray, negative_scores: np.ndarray) -> float:
        # The mean of the two insertion points counts a tie as half.
        ranks = sum(np.searchsorted(negative_scores, positive_scores, side) for side in ("left", "right")) / 2
        return np.mean(ranks) / len(negative_scores)

    return _average_one_vs_rest(compute_area, labels, probabilities)


def compute_average_precision(labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    """Return the precision at each positive's score, averaged over the positives and then as in `compute_auroc`."""

    def compute_mean_precision(positive_scores: np.ndarray, negative_scores: np.ndarray) -> float:
        true_positives = len(positive_scores) - np.searchsorted(positive_scores, positive_scores)
        false_positives = len(negative_scores) - np.searchsorted(negative_scores, positive_scores)
        return np.mean(true_positives / (true_positives + false_positives))

    return _average_one_vs_rest(compute_mean_precision, labels, probabilities)


def _average_one_vs_rest(
    metric: Callable[[np.ndarray, np.ndarray], float], labels: np.ndarray, probabilities: np.ndarray
) -> float | None:
    """`metric` receives the ascending scores of a class's rows, and those of the other rows."""
    present_classes = np.unique(labels)
    if len(present_classes) < 2:
        return None
    reported_classes = get_target_type(probabilities.shape[1]).reported_classes
    values = [
        metric(np.sort(probabilities[labels == index, index]), np.sort(probabilities[labels != index, index]))
        for index in np.intersect1d(reported_classes, present_classes)
    ]
    return float(np.mean(values))


def compute_log_loss(labels: np.ndarray, probabilities: np.ndarray, class_weights: np.ndarray | None = None) -> float:
    """Return the mean cross-entropy, weighted by `class_weights` if given."""
    losses = -np.log(probabilities[np.arange(len(labels)), labels].clip(min=1e-12))
    row_weights = None if class_weights is None else class_weights[labels]
    return float(np.average(losses, weights=row_weights))


def compute_metrics(labels: np.ndarray, predictions: np.ndarray, probabilities: np.ndarray) -> Scores:
    """Return `f1`, `precision`, `recall`, `macro_f1`, `auroc`, `average_precision` and `positive_count`.

    For a multiclass target the scores are macro averages, and `positive_count` is None.
    """
    class_count = probabilities.shape[1]
    rates = reduce_class_rates(compute_class_rates(compute_confusion_matrix(labels, predictions, class_count)))
    return {name: float(rate) for name, rate in rates.items()} | {
        "auroc": compute_auroc(labels, probabilities),
        "average_precision": compute_average_precision(labels, probabilities),
        "positive_count": int(labels.sum()) if get_target_type(class_count).has_threshold else None,
    }


def compute_selection_score(
    criterion: str, labels: np.ndarray, probabilities: np.ndarray, class_weights: np.ndarray | None = None
) -> float:
    """Return the value to maximize in model selection: a metric of the argmax classes, or the negative loss."""
    if criterion == "loss":
        return -compute_log_loss(labels, probabilities, class_weights)
    return compute_metrics(labels, probabilities.argmax(axis=1), probabilities)[criterion] or 0.0


def compute_constant_metrics(labels: np.ndarray, class_count: int) -> Scores:
    """Return the baseline: for each score, the best that predicting one class for every row achieves on `labels`."""

    def score_constant(class_index: int) -> Scores:
        predictions = np.full(len(labels), class_index)
        return compute_metrics(labels, predictions, np.eye(class_count)[predictions])

    majority_class = int(np.bincount(labels).argmax())
    scores = score_constant(get_target_type(class_count).select_constant_class(labels))
    return scores | {"macro_f1": score_constant(majority_class)["macro_f1"]}


def compute_class_shares(predictions: np.ndarray, class_names: Sequence[str]) -> dict[str, float]:
    """Return the fraction of `predictions` in each class."""
    shares = np.bincount(predictions, minlength=len(class_names)) / len(predictions)
    return dict(zip(class_names, shares.tolist(), strict=True))


def is_single_class(predictions: np.ndarray) -> bool:
    return len(np.unique(predictions)) < 2
