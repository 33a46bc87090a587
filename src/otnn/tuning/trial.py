"""One trial: train without the test rows, and report the validation scores to the study as they are computed."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import override

import numpy as np
import optuna

from otnn.core.arrays import softmax
from otnn.core.metrics import compute_selection_score
from otnn.corpora.folds import Fold
from otnn.runs.data_cache import load_run_data
from otnn.runs.jobs import Job
from otnn.settings.schema import TuneSettings
from otnn.storage.files import remove_path
from otnn.training.context import ExecutionContext
from otnn.tuning.storage import open_storage, open_trial

_FIRST_PRUNABLE_VALIDATION = 3
_PRUNER_STARTUP_TRIALS = 2


@dataclass(frozen=True)
class TrialJob(Job):
    """Returns the trained model's validation probabilities, or None if the trial was pruned."""

    storage_url: str = field(repr=False)
    study_name: str
    number: int
    settings: TuneSettings
    folds: Sequence[Fold] = field(repr=False)
    """If there are any, the result has each fold's validation rows in turn. Only the first fold can be pruned."""

    @override
    def get_checkpoint_directory(self, context: ExecutionContext) -> Path:
        return context.cache.get_scratch_directory("trials", f"{self.study_name}-{self.number}")

    @override
    def run(self, context: ExecutionContext) -> np.ndarray | None:
        from otnn.runs.fitting import fit_other_folds, fit_scorer
        from otnn.runs.train import create_task

        self.prepare_process(context)
        checkpoint_directory = self.get_checkpoint_directory(context)
        validation_numbers = count(1)
        with open_storage(self.storage_url) as storage:
            # A trial is pruned once its best score so far is below the median of the finished trials at that step.
            pruner = optuna.pruners.MedianPruner(n_startup_trials=_PRUNER_STARTUP_TRIALS)
            study = optuna.load_study(study_name=self.study_name, storage=storage, pruner=pruner)
            trial = open_trial(storage, study, self.number)

            def report_score(step: int, probabilities: np.ndarray) -> None:
                score = compute_selection_score(self.settings.objective, task.validation.labels, probabilities)
                with warnings.catch_warnings(action="ignore"):  # A retried trial reports its steps again.
                    trial.report(score, step)
                is_prunable = next(validation_numbers) >= _FIRST_PRUNABLE_VALIDATION and self.number > 0
                if self.settings.prune and is_prunable and trial.should_prune():
                    raise optuna.TrialPruned

            data = load_run_data(self.spec, context.cache)
            task = create_task(self.spec, data, context, checkpoint_directory, report_score)
            probabilities = None
            with suppress(optuna.TrialPruned, optuna.exceptions.UpdateFinishedTrialError):
                _, output = fit_scorer(self.spec, task)
                if self.folds:
                    output = fit_other_folds(self.spec, task, list(self.folds), output)
                probabilities = softmax(output.logits)
        remove_path(checkpoint_directory)
        return probabilities
