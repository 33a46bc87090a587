"""Reported scores, as modules of the `evaluate` library that need no script from the Hub."""

from tempfile import TemporaryDirectory
from typing import Any

import evaluate
import numpy as np
from datasets import Features, Value
from scipy.stats import binomtest

from otnn.core.metrics import Scores, compute_metrics


class Classification(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="F1, precision and recall of the positive class, macro-F1, AUROC and average precision.",
            citation="",
            inputs_description="Class indices, and `probabilities` with a column for each class.",
            features=_declare_class_columns("predictions", "references"),
        )

    def _compute(self, predictions: Any, references: Any, probabilities: np.ndarray) -> Scores:
        return compute_metrics(np.asarray(references[:]), np.asarray(predictions[:]), probabilities)


class ExactMcNemar(evaluate.Comparison):
    def _info(self) -> evaluate.ComparisonInfo:
        return evaluate.ComparisonInfo(
            description="Two-sided binomial test on the rows that exactly one of two systems classifies correctly.",
            citation="McNemar 1947",
            inputs_description="Class indices of the same rows.",
            features=_declare_class_columns("predictions1", "predictions2", "references"),
        )

    def _compute(self, predictions1: Any, predictions2: Any, references: Any) -> dict[str, float]:
        labels = np.asarray(references[:])
        is_first_correct = np.asarray(predictions1[:]) == labels
        is_second_correct = np.asarray(predictions2[:]) == labels
        discordant_count = int((is_first_correct != is_second_correct).sum())
        if discordant_count == 0:
            return {"p": 1.0}
        first_only_count = int((is_first_correct & ~is_second_correct).sum())
        return {"p": float(binomtest(first_only_count, discordant_count).pvalue)}


def reported_scores(labels: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray) -> Scores:
    """Compute the scores that the report shows.

    Args:
        labels: True class indices, of shape (rows,).
        predicted: Predicted class indices, of shape (rows,).
        probabilities: Class probabilities, of shape (rows, classes).

    Returns:
        `f1`, `precision`, `recall`, `macro_f1`, `auroc` and `average_precision`, each in [0, 1], and `positive_count`.
        The two ranking scores are None if `labels` has one class.
    """
    return _run_module(
        Classification, predictions=predicted, references=labels, probabilities=np.asarray(probabilities)
    )


def mcnemar(labels: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    """Run McNemar's exact test on two systems' predictions for the same rows.

    Args:
        labels: True class indices, of shape (rows,).
        a: The first system's class indices.
        b: The second system's class indices.

    Returns:
        The two-sided p-value of the hypothesis that both have the same accuracy.
    """
    return _run_module(ExactMcNemar, predictions1=a, predictions2=b, references=labels)["p"]


def _declare_class_columns(*column_names: str) -> Features:
    return Features({name: Value("int64") for name in column_names})


def _run_module(module_class: type[evaluate.EvaluationModule], **inputs: Any) -> Any:
    # A module creates its cache directory even when it works in memory.
    with TemporaryDirectory() as cache_directory:
        return module_class(keep_in_memory=True, cache_dir=cache_directory, seed=0).compute(**inputs)
