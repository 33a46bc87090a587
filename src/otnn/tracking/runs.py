"""Logging of training runs, reports and evaluations. Each is logged once."""

import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from mlflow.entities import RunTag
from mlflow.entities.model_registry import ModelVersion

from otnn.inference.provenance import ModelCard, RunMetrics, RunRecord
from otnn.runs.directory import RUN_FILES, Run
from otnn.runs.scores import read_complete_metrics
from otnn.storage.hashing import hash_directory_files, hash_values
from otnn.tracking.payload import MetricPoint, RunPayload, build_metrics, flatten_metrics, log_payload
from otnn.tracking.score_tags import SCORE_TAGS, build_score_tags
from otnn.tracking.store import TrackingStore

_PRIVATE_REPORT_DIRECTORY = "private"


def log_run(store: TrackingStore, run: Run) -> str:
    """Log a run directory without its weights, and return the MLflow run's ID."""
    if store.is_logged(run.key):
        _add_missing_estimates(store, run)
        return store.runs_by_key[run.key].info.run_id
    record, metrics = run.record, read_complete_metrics(run)
    params = {"source": record.source, "target": record.target, "method": record.method, "seed": record.seed}
    history_values = run.read_history().set_index("step").stack()
    history_points = [MetricPoint(name, value, step) for (step, name), value in history_values.items()]
    finished_at = datetime.fromisoformat(record.finished_at).timestamp()
    payload = RunPayload(
        key=run.key,
        name=record.name + _format_name_suffix(run),
        tags=_build_run_tags(record) | build_score_tags(run, metrics),
        params=params | run.settings,
        metrics=[*_flatten_run_metrics(record, metrics), *history_points],
        artifact_paths=[run.directory / name for name in RUN_FILES],
        corpora=dict(record.data.iterate_corpora()),
        started_at=finished_at - run.metrics.train_seconds,
        finished_at=finished_at,
    )
    return log_payload(store, payload)


def _flatten_run_metrics(record: RunRecord, metrics: RunMetrics) -> Iterator[MetricPoint]:
    yield from flatten_metrics(metrics.to_dict())
    for role, corpus in record.data.iterate_corpora():
        yield MetricPoint(f"{role}_row_count", sum(corpus.row_counts.values()))


def _add_missing_estimates(store: TrackingStore, run: Run) -> None:
    """Give a run that an earlier release logged its precision, recall, positives, intervals and description."""
    info, data = store.runs_by_key[run.key].info, store.runs_by_key[run.key].data
    if data.tags.keys() >= set(SCORE_TAGS.values()) or store.is_deleted(run.key):
        return
    metrics = read_complete_metrics(run)
    points = [point for point in _flatten_run_metrics(run.record, metrics) if point.name not in data.metrics]
    store.client.log_batch(info.run_id, build_metrics(points, info.end_time))
    tags = [RunTag(name, value) for name, value in build_score_tags(run, metrics).items() if name not in data.tags]
    store.client.log_batch(info.run_id, tags=tags)  # Last, because they mark the run as complete.
    store.refresh_run(info.run_id)


def update_run_name(store: TrackingStore, run: Run) -> None:
    """Give a logged run the entry name that `run` has now. A name that a user chose in MLflow is preserved."""
    info = store.runs_by_key[run.key].info
    suffix = _format_name_suffix(run)
    current_name = run.record.name + suffix
    is_generated_name = info.run_name.endswith(suffix)
    if info.run_name == current_name or not is_generated_name or store.is_deleted(run.key):
        return
    store.client.log_artifact(info.run_id, str(run.directory / "run.json"))
    store.client.update_run(info.run_id, name=current_name)
    store.refresh_run(info.run_id)


def _format_name_suffix(run: Run) -> str:
    pair_name = run.title.partition("/")[0]
    return f", {pair_name}, seed {run.record.seed}"


def _build_run_tags(record: RunRecord) -> dict[str, Any]:
    tags = {
        "kind": "run",
        "mlflow.source.name": "otnn",
        "mlflow.source.git.commit": record.commit,
        "dvc.experiment": os.environ.get("DVC_EXP_NAME"),
        "collapsed": record.is_collapsed,
    }
    for role, corpus in record.data.iterate_corpora():
        tags |= {f"{role}.hash": corpus.hash, f"{role}.note": corpus.note}
    return tags | {f"hardware.{name}": value for name, value in record.hardware.to_dict().items()}


def log_report(store: TrackingStore, directory: Path, commit: str) -> None:
    """Log a report's files. Those that quote texts are omitted unless `store.include_texts` is true."""
    paths = sorted(directory.iterdir())
    if not store.include_texts:
        paths = [path for path in paths if path.name != _PRIVATE_REPORT_DIRECTORY]
    content_hash = hash_values(hash_directory_files(directory), [path.name for path in paths])
    key = f"report-{content_hash}"
    if not store.is_logged(key):
        tags = {"kind": "report", "mlflow.source.git.commit": commit}
        log_payload(store, RunPayload(key=key, name="report", tags=tags, artifact_paths=paths))


def get_logged_model_id(version: ModelVersion) -> str | None:
    """Return None for a version that has another source, such as a copy of a version."""
    return version.source.removeprefix("models:/") if version.source.startswith("models:/m-") else None


def log_evaluation(
    store: TrackingStore,
    card: ModelCard,
    version: ModelVersion | None,
    dataset_name: str,
    results: Mapping[str, Any],
) -> None:
    """Log an evaluation of the model with `card`, linked to its registered `version` if it has one.

    Strings in `results` become parameters, and numbers become metrics.
    """
    version_number = version.version if version else None
    key = f"evaluation-{hash_values(card.key, version_number, results)}"
    if store.is_logged(key):
        return
    tags = {"kind": "evaluation", "model.key": card.key}
    if version:
        tags |= {"model.name": version.name, "model.version": version.version}
    payload = RunPayload(
        key=key,
        name=f"evaluation/{card.target}/{dataset_name}",
        tags=tags,
        params={name: value for name, value in results.items() if isinstance(value, str)},
        metrics=flatten_metrics(results),
        model_id=get_logged_model_id(version) if version else None,
    )
    log_payload(store, payload)
