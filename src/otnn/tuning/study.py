"""Running a study so that it can be interrupted at any point and resumed.

This process creates the trials and records their results; workers only train and report intermediate values. A trial
that was running when its process crashed is retried with the same values. Other clients may run trials of the same
study at the same time.
"""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from otnn.core.metrics import compute_selection_score
from otnn.errors import OtnnError
from otnn.progress import ProgressCallback
from otnn.runs.executor import Executor
from otnn.runs.jobs import JobFailure
from otnn.storage.cache import ArtifactCache
from otnn.tuning.definition import StudyDefinition
from otnn.tuning.export import export_study
from otnn.tuning.ownership import TrialOwnership
from otnn.tuning.storage import open_storage, open_trial
from otnn.tuning.trial import TrialJob

MAX_CRASH_COUNT = 3
_CRASH_REASON = f"Its process was killed {MAX_CRASH_COUNT} times at the same step, probably for lack of memory."
_TPE_STARTUP_TRIALS = 5
_POLL_INTERVAL_SECONDS = 0.5
_ATTEMPTS_ATTRIBUTE = "starts"
"""A trial's user attribute: for each attempt, how many intermediate values the trial had when the attempt began."""

_logger = logging.getLogger(__name__)


def run_study(
    definition: StudyDefinition,
    *,
    storage_url: str,
    executor: Executor,
    cache: ArtifactCache,
    create_lock: Callable[[str], AbstractContextManager[Any]],
    client_id: str,
    progress: ProgressCallback,
) -> Path:
    """Run trials until `definition.settings.trials` have finished, and return the cache directory of the record.

    `create_lock` returns the interprocess lock with the given name. `client_id` is equal for the processes that share
    those locks.
    """
    with create_lock("study-storage"), open_storage(storage_url):
        pass  # The first connection creates the tables, which is not safe from two processes at once.
    with create_lock(f"study-{definition.key}"), open_storage(storage_url) as storage:
        study = _load_or_create_study(definition, storage)
        ownership = TrialOwnership(storage, study, client_id)
        with ownership.send_heartbeats():
            _StudyRunner(definition, study, storage, storage_url, ownership).run_trials(executor, progress)
        return export_study(definition, study, cache)


def _load_or_create_study(definition: StudyDefinition, storage: RDBStorage) -> optuna.Study:
    """Find the study by its key and not by its title, so that a renamed entry keeps its trials."""
    key_suffix = f"-{definition.key}"
    matching_names = (name for name in optuna.get_all_study_names(storage) if name.endswith(key_suffix))
    study_name = next(matching_names, definition.title + key_suffix)
    study = optuna.create_study(storage=storage, study_name=study_name, direction="maximize", load_if_exists=True)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names([definition.value_title])
    return study


@dataclass(frozen=True)
class _StudyRunner:
    definition: StudyDefinition
    study: optuna.Study
    storage: RDBStorage
    storage_url: str
    ownership: TrialOwnership

    def run_trials(self, executor: Executor, progress: ProgressCallback) -> None:
        settings, space = self.definition.settings, self.definition.space
        grid = space.enumerate_grid(settings.seed)
        trial_count = min(settings.trials, len(grid)) if grid else settings.trials
        fixed_values = grid or [space.defaults]

        progress(self.definition.title, self._count_finished_trials(), trial_count)
        try:
            for poll_count in count():
                trials = (self._start_trial(number, fixed_values) for number in self._iterate_numbers(trial_count))
                for job, result in executor.run_jobs(self._create_jobs(trials)):
                    assert isinstance(job, TrialJob)
                    description = self._record_result(job.number, result)
                    _logger.info("  trial %d: %s", job.number, description)
                    progress(self.definition.title, self._count_finished_trials(), trial_count)
                if not any(trial.number < trial_count for trial in self._list_running_trials()):
                    return
                if poll_count == 0:
                    _logger.info("Waiting for the trials that another client started.")
                time.sleep(_POLL_INTERVAL_SECONDS)
        except (KeyboardInterrupt, OtnnError, OSError):
            # An interruption does not count as a crash of these trials.
            for trial in filter(self.ownership.is_owner, self._list_running_trials()):
                self._open_trial(trial.number).set_user_attr(_ATTEMPTS_ATTRIBUTE, [])
                self.ownership.release_trial(trial.number)
            raise

    def _iterate_numbers(self, trial_count: int) -> Iterator[int]:
        """Yield the numbers of the trials that a dead or interrupted client left running, then those of new ones."""
        for number in [trial.number for trial in self._list_running_trials()]:
            trial = self._get_trials()[number]  # Another client may have claimed it since the list was read.
            if trial.state == TrialState.RUNNING and self.ownership.is_abandoned(trial):
                yield number
        while self._count_started_trials() < trial_count:
            yield self.study.ask().number

    def _start_trial(self, number: int, fixed_values: list[dict[str, Any]]) -> optuna.Trial:
        """Claim the trial and set its sampler. Trial `i` gets `fixed_values[i]` if that exists."""
        self.ownership.claim_trial(number)
        # With one seed for all trials, a resumed study would sample its first values again.
        seed = int(np.random.SeedSequence([self.definition.settings.seed, number]).generate_state(1)[0])
        self.study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_TPE_STARTUP_TRIALS)
        if number < len(fixed_values):
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                self.study.sampler = optuna.samplers.PartialFixedSampler(fixed_values[number], self.study.sampler)
        return self._open_trial(number)

    def _create_jobs(self, trials: Iterator[optuna.Trial]) -> Iterator[TrialJob]:
        """Yield a job for each trial, but fail a trial that has crashed `MAX_CRASH_COUNT` times without progress."""
        for trial in trials:
            values = self.definition.space.suggest_values(trial)
            attempts = trial.user_attrs.get(_ATTEMPTS_ATTRIBUTE, [])
            reported_count = len(self._get_trials()[trial.number].intermediate_values)
            if attempts.count(reported_count) >= MAX_CRASH_COUNT:
                self._record_result(trial.number, JobFailure("failed", _CRASH_REASON))
                continue
            trial.set_user_attr(_ATTEMPTS_ATTRIBUTE, [*attempts, reported_count])
            spec = self.definition.create_spec(values)
            yield TrialJob(
                spec,
                self.storage_url,
                self.study.study_name,
                trial.number,
                self.definition.settings,
                self.definition.folds,
            )

    def _record_result(self, number: int, result: np.ndarray | JobFailure | None) -> str:
        """Finish the trial with its job's `result`, and return a description of the outcome."""
        if self._get_trials()[number].state.is_finished():
            return "finished by another command"
        trial = self._open_trial(number)
        if isinstance(result, JobFailure):
            trial.set_user_attr("reason", result.reason)
            self.study.tell(trial, state=TrialState.FAIL)
            return f"failed. {result.reason}"
        if result is None:
            self.study.tell(trial, state=TrialState.PRUNED)
            return "pruned"
        objective = self.definition.settings.objective
        score = compute_selection_score(objective, self.definition.validation_labels, result)
        trial.set_user_attr("probabilities", result.round(6).tolist())
        self.study.tell(trial, score)
        return f"{self.definition.objective_title} {abs(score):.3f}"

    def _open_trial(self, number: int) -> optuna.Trial:
        return open_trial(self.storage, self.study, number)

    def _get_trials(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False)

    def _count_started_trials(self) -> int:
        return sum(trial.state != TrialState.WAITING for trial in self._get_trials())

    def _count_finished_trials(self) -> int:
        return sum(trial.state.is_finished() for trial in self._get_trials())

    def _list_running_trials(self) -> list[FrozenTrial]:
        return [trial for trial in self._get_trials() if trial.state == TrialState.RUNNING]
