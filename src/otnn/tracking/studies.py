"""Logging of a study as a parent run with one child run per trial."""

from pathlib import Path

from mlflow.entities import RunTag

from otnn.storage.hashing import hash_values
from otnn.tracking.payload import MetricPoint, RunPayload, log_payload
from otnn.tracking.store import TrackingStore
from otnn.tuning.records import STUDY_FILE, StudyRecord, TrialRecord

_STATUS_BY_TRIAL_STATE = {"complete": "FINISHED", "pruned": "KILLED", "fail": "FAILED"}
_RECORD_HASH_TAG = "otnn.state"
_LAYOUT_VERSION = 2
"""Increment it to add new content to the studies that are already logged."""


def log_study(store: TrackingStore, directory: Path) -> None:
    """Log the study record and the plots in `directory`. A study that is already logged gains its new trials."""
    study = StudyRecord.read(directory / STUDY_FILE)
    key = f"study-{study.name}"
    record_hash = hash_values(study.to_dict(), _LAYOUT_VERSION)
    is_current = store.is_logged(key) and store.runs_by_key[key].data.tags.get(_RECORD_HASH_TAG) == record_hash
    if not study.trials or is_current or store.is_deleted(key):
        return

    metric_name = "minus_loss" if study.objective == "loss" else study.objective
    payload = RunPayload(
        key=key,
        name=f"study/{study.title}",
        tags={"kind": "study", "optuna.study": study.name, "target.note": study.note},
        metrics=_select_new_points(store, key, study, metric_name),
        artifact_paths=sorted(directory.iterdir()),
        started_at=study.trials[0].started_at,
        finished_at=max(trial.finished_at for trial in study.trials),
    )
    parent_run_id = log_payload(store, payload)
    for trial in study.trials:
        _log_trial(store, trial, f"{key}-{trial.number}", parent_run_id, metric_name)

    logged_name = store.runs_by_key[key].info.run_name
    if logged_name != payload.name and logged_name.startswith("study/"):  # The entry was renamed.
        store.client.update_run(parent_run_id, name=payload.name)
    # These are tags, because MLflow refuses to change a parameter when a later trial is better.
    tags = {"best_trial": study.best_trial_number, "chosen": study.selected_values or "defaults"}
    if best_trial := _find_best_trial(study):
        tags |= {f"best.{name}": value for name, value in best_trial.params.items()}
    tags[_RECORD_HASH_TAG] = record_hash  # Last, because it marks the study as current.
    store.client.log_batch(parent_run_id, tags=[RunTag(name, str(value)) for name, value in tags.items()])
    store.refresh_run(parent_run_id)


def _find_best_trial(study: StudyRecord) -> TrialRecord | None:
    return next((trial for trial in study.trials if trial.number == study.best_trial_number), None)


def _select_new_points(store: TrackingStore, key: str, study: StudyRecord, metric_name: str) -> list[MetricPoint]:
    """Return the complete trials' values and the best one, without the points that are already logged.

    MLflow displays a metric's value at its highest step, so the best value has the step of the last trial.
    """
    complete_trials = [trial for trial in study.trials if trial.state == "complete"]
    points = [MetricPoint(f"trial_{metric_name}", trial.value, trial.number) for trial in complete_trials]
    if best_trial := _find_best_trial(study):
        points.append(MetricPoint(f"best_{metric_name}", best_trial.value, study.trials[-1].number))
    if key not in store.runs_by_key:
        return points
    run_id = store.runs_by_key[key].info.run_id
    logged_points = {
        MetricPoint(name, metric.value, metric.step)
        for name in {point.name for point in points}
        for metric in store.client.get_metric_history(run_id, name)
    }
    return [point for point in points if point not in logged_points]


def _log_trial(store: TrackingStore, trial: TrialRecord, key: str, parent_run_id: str, metric_name: str) -> None:
    if store.is_logged(key):
        return
    metrics = [MetricPoint(f"trial_{metric_name}", trial.value)]
    metrics += [MetricPoint(f"interim_{metric_name}", value, step) for step, value in trial.intermediate_values]
    payload = RunPayload(
        key=key,
        name=f"trial-{trial.number}",
        tags={"kind": "trial", "mlflow.parentRunId": parent_run_id, "state": trial.state, "reason": trial.reason},
        params=trial.params,
        metrics=metrics,
        started_at=trial.started_at,
        finished_at=trial.finished_at,
        status=_STATUS_BY_TRIAL_STATE[trial.state],
    )
    log_payload(store, payload)
