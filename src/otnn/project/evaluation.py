"""Evaluation of a model on a user's file or on HateCheck, and its log in MLflow."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from otnn.corpora.catalog import TEST_SUITES
from otnn.corpora.corpus import Corpus
from otnn.corpora.label_sides import NO_SIDES, LabelSides
from otnn.evaluation.model_evaluation import ModelEvaluation, evaluate_harm_detection, evaluate_model
from otnn.evaluation.robustness import RobustnessTable, measure_robustness
from otnn.inference.model import Model
from otnn.inference.provenance import ModelCard
from otnn.project.corpus_cache import get_parsed_corpus_directory
from otnn.project.data_store import fetch_missing_corpora, sync_data_directory
from otnn.project.paths import Project
from otnn.storage.hashing import hash_values
from otnn.tabular.labeled import read_labeled_rows
from otnn.tabular.options import ReadOptions

_HATECHECK_GROUP_COLUMNS = {"functionality": "functionality", "group": "target_ident"}


@dataclass(frozen=True)
class EvaluationData:
    name: str
    rows: pd.DataFrame
    harm_class_names: tuple[str, ...] | None = None
    """Set if `label` is 1 for harmful texts and 0 for others, in place of the model's own class names."""
    group_columns: tuple[tuple[str, str], ...] = ()
    """The title and the column of each breakdown of the accuracy."""

    @property
    def blank_count(self) -> int:
        """The number of rows of the file that were dropped for lack of a text or a label."""
        return self.rows.attrs.get("blank", 0)


class EvaluationResult(NamedTuple):
    evaluation: ModelEvaluation
    group_accuracies: dict[str, pd.DataFrame]
    """The result of `ModelEvaluation.compute_group_accuracies`, by the title of the breakdown."""
    robustness: RobustnessTable | None
    """None unless the model has both harmful and harmless classes."""


class LoggedEvaluation(NamedTuple):
    model_version: Any
    """The registered version that the evaluation is attached to; None if the model is not registered."""


def read_evaluation_data(
    file: str, text_column: str | None, label_column: str | None, options: ReadOptions
) -> EvaluationData:
    """Read a labeled file, or the current project's copy of HateCheck if `file` is one of `TEST_SUITES`."""
    if file not in TEST_SUITES:
        path = Path(file)
        rows = read_labeled_rows(path, text_column=text_column, label_column=label_column, options=options)
        return EvaluationData(path.name, rows)
    project = Project.find_current()
    sync_data_directory(project)
    fetch_missing_corpora(project, [file])
    suite = Corpus.load(get_parsed_corpus_directory(project, file))
    return EvaluationData(file, suite.rows, suite.labels.names, tuple(_HATECHECK_GROUP_COLUMNS.items()))


def evaluate_on_data(model: Model, data: EvaluationData, sides: LabelSides = NO_SIDES) -> EvaluationResult:
    if data.harm_class_names:
        evaluation = evaluate_harm_detection(model, data.rows, data.harm_class_names)
    else:
        evaluation = evaluate_model(model, data.rows, sides)
    group_accuracies = {title: evaluation.compute_group_accuracies(column) for title, column in data.group_columns}
    robustness = None
    if 0 < len(model.labels.harmful) < len(model.labels.names):
        harmful_names = data.harm_class_names[1:] if data.harm_class_names else model.labels.harmful
        is_harmful = np.isin(evaluation.class_names, harmful_names)[evaluation.rows["label"].to_numpy(np.int64)]
        robustness = measure_robustness(model, evaluation.rows["text"].tolist(), is_harmful)
    return EvaluationResult(evaluation, group_accuracies, robustness)


def log_evaluation_result(model: Model, data: EvaluationData, result: EvaluationResult) -> LoggedEvaluation | None:
    """Log the scores, and no text, in MLflow. Return None if the model has no card or there is no tracking store."""
    project = Project.find_enclosing(Path.cwd())
    if not model.card or not (project or os.environ.get("MLFLOW_TRACKING_URI")):
        return None
    metadata = _build_metadata(data.rows, result, model.decision.threshold)
    return LoggedEvaluation(_log_metadata(project, model.card, data.name, metadata))


def _build_metadata(rows: pd.DataFrame, result: EvaluationResult, threshold: float | None) -> dict[str, Any]:
    evaluation = result.evaluation
    metadata: dict[str, Any] = {
        "data": hash_values(rows["text"].tolist(), rows["label"].tolist()),
        "rows": len(evaluation.rows),
        "left_out": evaluation.excluded_count,
        "threshold": threshold,
        "evaluation": evaluation.scores,
        "constant": evaluation.constant_scores,
        "classes": evaluation.class_scores,
    }
    for score_name, (low, high) in evaluation.intervals.items():
        metadata[f"evaluation_{score_name}"] = {"low": low, "high": high}
    for title, groups in result.group_accuracies.items():
        metadata[f"accuracy_{title}"] = groups["accuracy"].to_dict()
    return metadata


def _log_metadata(project: Project | None, card: ModelCard, data_name: str, metadata: dict[str, Any]) -> Any:
    # These import MLflow, which takes seconds.
    from otnn.project.tracking import open_project_store
    from otnn.registry.registered_model import RegisteredModel
    from otnn.tracking.runs import log_evaluation

    with open_project_store(project) as store:
        version = RegisteredModel(store, store.prefix + card.target).find_by_run_key(card.key)
        log_evaluation(store, card, version, data_name, metadata)
    return version
