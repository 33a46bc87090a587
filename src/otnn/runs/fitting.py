"""Fitting a method on the holdout split, and on the other cross-validation folds."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from otnn.corpora.folds import Fold, create_folds
from otnn.corpora.transfer_data import TransferData
from otnn.errors import DivergedError
from otnn.inference.scorer import Scorer, ScorerOutput
from otnn.runs.fold_average import FoldAverage
from otnn.runs.spec import RunSpec
from otnn.runs.windowing import configure_windowing
from otnn.training.fitted import MAX_SMALL_CORPUS_ROWS, Fitted
from otnn.training.task import Task


def select_folds(spec: RunSpec, data: TransferData) -> list[Fold]:
    """Return the folds that `split.out_of_fold` asks for; none for the holdout split alone."""
    settings = spec.settings
    is_enabled = settings.split.out_of_fold
    if is_enabled == "auto":
        is_small = data.target.is_user_corpus and len(data.get_rows("train")) <= MAX_SMALL_CORPUS_ROWS
        is_enabled = is_small and spec.method.has_cheap_folds and settings.auto.refit
    return create_folds(data, settings.split.seed) if is_enabled else []


def fit_scorer(spec: RunSpec, task: Task) -> tuple[Fitted, ScorerOutput]:
    """Run the method's `fit`. Return its result, before any refit, and its output for the validation rows."""
    with fork_random_state(task):
        task.session.reset_seed()
        result = spec.method.load_fit_function()(task, **spec.method.get_fit_arguments(spec.settings))
    fitted = result if isinstance(result, Fitted) else Fitted(result)
    configure_windowing(fitted.scorer, task)
    return fitted, score_validation_rows(fitted.scorer, task)


def fit_other_folds(
    spec: RunSpec, task: Task, folds: list[Fold], first_output: ScorerOutput, average: FoldAverage | None = None
) -> ScorerOutput:
    """Fit the folds after the first, and add each to `average`. Return every fold's validation output, concatenated."""
    outputs = [first_output]
    for fold_index, fold in enumerate(folds[1:], start=1):
        fold_task = task.create_fold(fold, f"fold {fold_index + 1} of {len(folds)}")
        fitted, output = fit_scorer(spec, fold_task)
        outputs.append(output)
        task.session.history.extend(fold_task.session.history)
        if average:
            average.add_fold(fitted.scorer)
    return ScorerOutput(*map(np.concatenate, zip(*outputs, strict=True)))


def score_validation_rows(scorer: Scorer, task: Task) -> ScorerOutput:
    output = scorer.score(task.validation.texts)
    if not np.isfinite(output.logits).all():
        learning_rate = task.settings.train.learning_rate
        raise DivergedError(f"The trained model's scores are not finite. Lower the learning rate ({learning_rate}).")
    return output


@contextmanager
def fork_random_state(task: Task) -> Iterator[None]:
    """Restore the caller's random state afterwards."""
    device = task.features.device_config.device
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        yield
