"""The rule that decides whether a study's best trial replaces the default settings."""

from typing import Any, NamedTuple

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from otnn.core.bootstrap import bootstrap_statistic
from otnn.core.metrics import compute_selection_score
from otnn.settings.schema import TuneSettings


class TrialSelection(NamedTuple):
    best_trial_number: int | None
    """None if no trial is complete."""
    win_rate: float | None
    """The fraction of resamples in which the best trial beats trial 0; None if the two were not compared."""
    selected_values: dict[str, Any]
    """The settings to train with; empty if the defaults stay."""


def select_trial(trials: list[FrozenTrial], settings: TuneSettings, validation_labels: np.ndarray) -> TrialSelection:
    """Select the best trial's values if its win rate against trial 0, the defaults, reaches `settings.confidence`."""
    complete_trials = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    if not complete_trials:
        return TrialSelection(best_trial_number=None, win_rate=None, selected_values={})
    best_trial = max(complete_trials, key=lambda trial: trial.value or 0.0)
    if best_trial.number == 0:
        return TrialSelection(best_trial.number, win_rate=None, selected_values={})
    baseline_trial = complete_trials[0]
    if baseline_trial.number != 0:  # The defaults failed, so there is no baseline.
        return TrialSelection(best_trial.number, win_rate=None, selected_values=best_trial.params)

    win_rate = _compute_win_rate(best_trial, baseline_trial, settings, validation_labels)
    selected_values = best_trial.params if win_rate >= settings.confidence else {}
    return TrialSelection(best_trial.number, win_rate, selected_values)


def _compute_win_rate(
    candidate: FrozenTrial, baseline: FrozenTrial, settings: TuneSettings, labels: np.ndarray
) -> float:
    """Return the fraction of paired bootstrap resamples of the validation rows in which `candidate` scores higher."""
    candidate_probabilities = np.array(candidate.user_attrs["probabilities"])
    baseline_probabilities = np.array(baseline.user_attrs["probabilities"])

    def compute_difference(indices: np.ndarray) -> float:
        candidate_score = compute_selection_score(settings.objective, labels[indices], candidate_probabilities[indices])
        baseline_score = compute_selection_score(settings.objective, labels[indices], baseline_probabilities[indices])
        return candidate_score - baseline_score

    differences = bootstrap_statistic(compute_difference, len(labels))
    return float((differences > 0).mean())
