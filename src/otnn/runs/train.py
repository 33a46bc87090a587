"""Training one model: fit, cross-validate, calibrate, select the threshold, refit, build. It needs no project."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from otnn.corpora.transfer_data import TransferData
from otnn.encoder.device import DeviceConfig
from otnn.encoder.vocabulary_check import warn_of_other_language
from otnn.errors import OtnnError, UnsupportedRunError
from otnn.inference.calibration import PlattCalibrator
from otnn.inference.decision import DecisionRule
from otnn.inference.manifest import ValidationScores
from otnn.inference.model import Model, Prediction, find_constrained_decision
from otnn.inference.provenance import Int8Check
from otnn.runs.data_cache import select_run_data
from otnn.runs.fitting import fit_other_folds, fit_scorer, fork_random_state, score_validation_rows, select_folds
from otnn.runs.fold_average import FoldAverage
from otnn.runs.int8 import check_int8
from otnn.runs.spec import RunSpec
from otnn.storage.cache import ArtifactCache
from otnn.training.context import ExecutionContext
from otnn.training.fitted import Fitted
from otnn.training.session import ValidationCallback
from otnn.training.task import Task
from otnn.training.trainer import TrainingHistory


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    validation_rows: pd.DataFrame
    """The rows that calibrate and estimate: the validation split, and with folds the sampled training rows too."""
    validation_prediction: Prediction
    """For `validation_rows`, by models that did not train on them. So is `int8_check`."""
    fold_count: int
    """0 without cross-validation."""
    int8_check: Int8Check | None
    history: TrainingHistory
    notes: dict[str, float]
    device_config: DeviceConfig


def train_model(
    spec: RunSpec,
    data: TransferData,
    context: ExecutionContext | None = None,
    checkpoint_directory: Path | None = None,
    with_int8_check: bool = False,
) -> TrainingResult:
    """Train a calibrated model. Test rows in `data` are not read.

    Args:
        spec: The method, settings and seed.
        data: The target's training and validation rows, and the source.
        context: The cache and the progress callback; by default a temporary cache and no progress.
        checkpoint_directory: Where a killed call resumes from; by default a temporary directory.
        with_int8_check: Also measure how far int8 inference changes the validation scores.
    """
    data = select_run_data(spec, data)
    with TemporaryDirectory() as temporary_directory:
        context = context or ExecutionContext(ArtifactCache(Path(temporary_directory)))
        task = create_task(spec, data, context, checkpoint_directory or Path(temporary_directory))
        if spec.method.reads_setting("train.encoder"):
            warn_of_other_language(task.encoder.tokenizer, task.labelled.texts, data.target.name)
        folds = select_folds(spec, data)
        fitted, output = fit_scorer(spec, task)
        scorer, validation_rows = fitted.scorer, data.get_rows("validation")
        average = FoldAverage(scorer, fitted.head, task.labelled) if folds and fitted.head else None
        if folds:
            output = fit_other_folds(spec, task, folds, output, average)
            validation_rows = data.labeled_rows.iloc[np.concatenate([fold.validation_positions for fold in folds])]
        labels = validation_rows["label"].to_numpy(np.int64)

        calibrator = PlattCalibrator.fit(output.logits, labels)
        probabilities = calibrator.compute_probabilities(output.logits)
        validation_scores = ValidationScores()
        if task.data.labels.target_type.has_threshold:
            validation_scores = ValidationScores(scores=probabilities[:, 1].tolist(), labels=labels.tolist())
        decision = _select_decision_rule(task, fitted, calibrator, validation_scores)
        prediction = Prediction(scorer.predict_classes(probabilities, decision), probabilities, output.truncated)
        holdout_prediction = Prediction(*(values[: len(task.validation)] for values in prediction))
        int8_check = None
        if with_int8_check:
            int8_check = check_int8(scorer, calibrator, decision, task.validation, holdout_prediction)

        if average:
            average.load_mean()
            task.notes["averaged_folds"] = len(folds)
        elif fitted.refit:
            with fork_random_state(task):
                fitted.refit()
            score_validation_rows(scorer, task)

        training_hashes = data.collect_training_hashes()
        model = Model(
            scorer, task.data.preprocessor, task.data.labels, calibrator, decision, validation_scores, training_hashes
        )
    return TrainingResult(
        model=model,
        validation_rows=validation_rows,
        validation_prediction=prediction,
        fold_count=len(folds),
        int8_check=int8_check,
        history=task.session.history,
        notes=task.notes,
        device_config=task.features.device_config,
    )


def create_task(
    spec: RunSpec,
    data: TransferData,
    context: ExecutionContext,
    checkpoint_directory: Path,
    on_validation: ValidationCallback | None = None,
) -> Task:
    """The encoder paths in `context` take precedence over those in `spec`, which a remote worker cannot reach."""
    context = replace(context, encoders=dict(spec.encoders) | context.encoders)
    return Task(spec.settings, spec.seed, data, context, checkpoint_directory, on_validation)


def _select_decision_rule(
    task: Task, fitted: Fitted, calibrator: PlattCalibrator, validation_scores: ValidationScores
) -> DecisionRule:
    """A precision or recall goal takes precedence over the method's threshold, and that over the argmax."""
    goals, labels = task.settings.decision, task.data.labels
    if goals.precision or goals.recall:
        try:
            return find_constrained_decision(labels, validation_scores, goals.precision, goals.recall)
        except OtnnError as error:
            raise UnsupportedRunError(str(error)) from None
    if not labels.target_type.has_threshold:
        return DecisionRule()
    if fitted.threshold:
        return DecisionRule(fitted.threshold(np.array(validation_scores.scores)))
    return DecisionRule(calibrator.compute_argmax_threshold())
