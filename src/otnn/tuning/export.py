"""Export of a study as plain files, which MLflow and the report read without Optuna."""

import warnings
from collections.abc import Callable
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial, TrialState

from otnn.storage.cache import ArtifactCache
from otnn.storage.files import read_json
from otnn.tuning.definition import StudyDefinition
from otnn.tuning.records import STUDY_FILE, StudyRecord, TrialRecord
from otnn.tuning.selection import select_trial


def export_study(definition: StudyDefinition, study: optuna.Study, cache: ArtifactCache) -> Path:
    """Write the study's record and plots into the cache unless they are current, and return their directory."""
    record = _create_study_record(definition, study)

    def write_files(directory: Path) -> None:
        record.write(directory / STUDY_FILE)
        _write_plots(study, definition, directory)

    def is_current(directory: Path) -> bool:
        return directory.exists() and read_json(directory / STUDY_FILE) == record.to_dict()

    return cache.get_or_build("studies", record.name, write_files, is_current)


def _create_study_record(definition: StudyDefinition, study: optuna.Study) -> StudyRecord:
    finished_trials = [trial for trial in study.get_trials() if trial.state.is_finished()]
    selection = select_trial(finished_trials, definition.settings, definition.validation_labels)
    return StudyRecord(
        format=StudyRecord.CURRENT_FORMAT,
        name=study.study_name,
        title=definition.title,
        note=definition.target_note,
        objective=definition.settings.objective,
        best_trial_number=selection.best_trial_number,
        win_rate=selection.win_rate,
        selected_values=selection.selected_values,
        trials=[_create_trial_record(trial) for trial in finished_trials],
    )


def _create_trial_record(trial: FrozenTrial) -> TrialRecord:
    assert trial.datetime_start and trial.datetime_complete
    return TrialRecord(
        number=trial.number,
        state=trial.state.name.lower(),
        value=trial.value,
        params=trial.params,
        intermediate_values=sorted(trial.intermediate_values.items()),
        reason=trial.user_attrs.get("reason", ""),
        started_at=trial.datetime_start.timestamp(),
        finished_at=trial.datetime_complete.timestamp(),
    )


def _write_plots(study: optuna.Study, definition: StudyDefinition, directory: Path) -> None:
    """Plot the history if a trial is complete, and the importances if two complete trials differ in value."""
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot
    from optuna.visualization.matplotlib import plot_optimization_history, plot_param_importances

    distinct_values = {trial.value for trial in study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])}
    plot_functions: dict[str, Callable[..., object]] = {}
    if distinct_values:
        plot_functions["history"] = plot_optimization_history
    if len(distinct_values) > 1:
        plot_functions["importances"] = plot_param_importances

    with warnings.catch_warnings(action="ignore"):  # Optuna marks its Matplotlib plots as experimental.
        for name, plot in plot_functions.items():
            plot(study, target_name=definition.value_title)
            pyplot.savefig(directory / f"{name}.png", bbox_inches="tight")
            pyplot.close()
