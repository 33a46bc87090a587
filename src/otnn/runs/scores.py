"""The scores of a stored run, with their intervals."""

from typing import NamedTuple

from otnn.core.estimates import estimate_class_scores, estimate_scores
from otnn.core.metrics import Scores, compute_constant_metrics
from otnn.inference.provenance import RunMetrics
from otnn.runs.directory import Run


class SplitScores(NamedTuple):
    scores: Scores
    class_scores: dict[str, Scores]
    """By class name. Empty for a binary target."""
    constant_scores: Scores


def read_split_scores(run: Run, split_name: str) -> SplitScores:
    """Return the scores of `validation` or `test`. Those that an earlier release did not store are computed."""
    metrics, labels = run.metrics, run.record.labels
    stored_scores = getattr(metrics, split_name)
    if "f1_low" in stored_scores:
        return SplitScores(stored_scores, metrics.class_scores.get(split_name, {}), metrics.constant[split_name])

    rows, class_count = run.read_scored_rows(split_name), len(labels.names)
    true_classes, predicted_classes = rows["label"].to_numpy(), rows["prediction"].to_numpy()
    probabilities = rows[[f"p{index}" for index in range(class_count)]].to_numpy()
    class_scores = estimate_class_scores(true_classes, predicted_classes, labels.names)
    scores = estimate_scores(true_classes, predicted_classes, probabilities)
    return SplitScores(scores, class_scores, compute_constant_metrics(true_classes, class_count))


def read_complete_metrics(run: Run) -> RunMetrics:
    """Return the run's metrics, with the scores and class scores of `read_split_scores`."""
    validation, test = (read_split_scores(run, split_name) for split_name in ("validation", "test"))
    class_scores = {"validation": validation.class_scores, "test": test.class_scores}
    return run.metrics.replace(validation=validation.scores, test=test.scores, class_scores=class_scores)
