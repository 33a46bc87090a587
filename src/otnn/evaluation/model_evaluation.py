"""Evaluation of a trained model on labeled rows that it was not trained on."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from otnn.core.bootstrap import bootstrap_statistic, compute_percentile_interval
from otnn.core.estimates import INTERVAL_LEVEL, collect_intervals, estimate_class_scores, estimate_scores
from otnn.core.metrics import Scores, compute_auroc, compute_average_precision, compute_constant_metrics
from otnn.corpora.file_labels import encode_file_labels
from otnn.corpora.label_sides import NO_SIDES, LabelSides
from otnn.corpora.votes import VoteCounts
from otnn.errors import OtnnError
from otnn.inference.model import Model
from otnn.text.normalization import hash_texts

_RESAMPLE_COUNT = 1000
_RANKING_METRICS = {"auroc": compute_auroc, "average_precision": compute_average_precision}


@dataclass(frozen=True)
class ModelEvaluation:
    """A model's predictions on labeled rows, and the scores that derive from them."""

    rows: pd.DataFrame
    """The input's columns, with `label` and `prediction` as indices into `class_names`, and `confidence`."""
    probabilities: np.ndarray
    class_names: tuple[str, ...]
    excluded_count: int
    """Input rows that were not scored because the model was trained or validated on their text."""
    vote_counts: VoteCounts = field(default_factory=VoteCounts)

    @cached_property
    def scores(self) -> Scores:
        from otnn.evaluation.scores import reported_scores  # Takes seconds to import, which would delay input errors.

        return reported_scores(self._labels, self._predictions, self.probabilities)

    @cached_property
    def constant_scores(self) -> Scores:
        """The best scores of a constant prediction on the same rows."""
        return compute_constant_metrics(self._labels, len(self.class_names))

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The interval of each score that is defined. Those of AUROC and average precision are from a bootstrap."""
        labels = self._labels
        intervals = collect_intervals(estimate_scores(labels, self._predictions, self.probabilities))

        def score_resample(indices: np.ndarray) -> np.ndarray:
            scores = [metric(labels[indices], self.probabilities[indices]) for metric in _RANKING_METRICS.values()]
            return np.array(scores, dtype=float)  # None becomes NaN.

        samples_by_score = bootstrap_statistic(score_resample, len(self.rows), _RESAMPLE_COUNT).T
        return intervals | {
            name: compute_percentile_interval(samples, INTERVAL_LEVEL)
            for name, samples in zip(_RANKING_METRICS, samples_by_score, strict=True)
            if not np.isnan(samples).all()
        }

    @cached_property
    def class_scores(self) -> dict[str, Scores]:
        """By class name. Empty for a binary target."""
        return estimate_class_scores(self._labels, self._predictions, self.class_names)

    def select_confident_errors(self, count: int) -> pd.DataFrame:
        """Return the `count` misclassified rows with the highest confidence."""
        is_error = self.rows["label"] != self.rows["prediction"]
        return self.rows[is_error].nlargest(count, "confidence")

    def compute_group_accuracies(self, column: str) -> pd.DataFrame:
        """Return `row_count` and `accuracy` for each non-empty value of `column`, by ascending accuracy."""
        rows = self.rows[self.rows[column].fillna("") != ""]
        is_correct = rows["label"] == rows["prediction"]
        groups = is_correct.groupby(rows[column]).agg(row_count="size", accuracy="mean")
        return groups.sort_values("accuracy", kind="stable")

    @property
    def _labels(self) -> np.ndarray:
        return self.rows["label"].to_numpy(np.int64)

    @property
    def _predictions(self) -> np.ndarray:
        return self.rows["prediction"].to_numpy(np.int64)


def evaluate_model(model: Model, rows: pd.DataFrame, sides: LabelSides = NO_SIDES) -> ModelEvaluation:
    """Evaluate `model` on its own classes.

    Args:
        model: The model to evaluate.
        rows: A table with `text`, and `label` as it is spelled in a user's file. Rows with one text are votes on it.
        sides: The sides of labels that the model does not know.

    Raises:
        OtnnError: A label is not one of the model's classes, or the model was trained on every row.
    """
    indexed_rows, vote_counts = encode_file_labels(rows, model.labels, sides)
    evaluation = _classify_unseen_rows(model, indexed_rows, model.labels.names, class_mapping=None)
    return replace(evaluation, vote_counts=vote_counts)


def evaluate_harm_detection(model: Model, rows: pd.DataFrame, class_names: tuple[str, ...]) -> ModelEvaluation:
    """Evaluate `model` as a binary classifier, with all of its harmful classes merged into class 1.

    Args:
        model: The model to evaluate.
        rows: A table with `text`, and `label` 1 for a harmful text and 0 otherwise.
        class_names: The names of classes 0 and 1.

    Raises:
        OtnnError: The model has no harmful class, or it was trained on every row.
    """
    labels = model.labels
    if not labels.harmful:
        raise OtnnError(
            f"This test needs a model that has a harmful class; none of {', '.join(labels.names)} is marked as harmful."
        )
    class_mapping = np.array([int(name in labels.harmful) for name in labels.names])
    return _classify_unseen_rows(model, rows, class_names, class_mapping)


def _classify_unseen_rows(
    model: Model, rows: pd.DataFrame, class_names: tuple[str, ...], class_mapping: np.ndarray | None
) -> ModelEvaluation:
    is_unseen = [text_hash not in model.training_hashes for text_hash in hash_texts(rows["text"].tolist())]
    unseen_rows = rows[is_unseen]
    if unseen_rows.empty:
        raise OtnnError(f"The model trained on every labeled row of this file ({len(rows):,}). Evaluate it on others.")
    predictions, probabilities, _ = model.classify(unseen_rows["text"])
    if class_mapping is not None:
        predictions = class_mapping[predictions]
        probabilities = probabilities @ np.eye(len(class_names))[class_mapping]
    confidences = probabilities[np.arange(len(unseen_rows)), predictions]
    scored_rows = unseen_rows.assign(prediction=predictions, confidence=confidences)
    return ModelEvaluation(scored_rows, probabilities, class_names, len(rows) - len(unseen_rows))
