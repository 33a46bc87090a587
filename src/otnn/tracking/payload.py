"""The content of one MLflow run, and the idempotent write of it."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from time import time
from typing import Any, NamedTuple

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param

from otnn.inference.provenance import CorpusMetadata
from otnn.storage.hashing import hash_values
from otnn.tracking.store import KEY_TAG, TrackingStore

CONTEXT_TAG = "mlflow.data.context"
"""The tag of a dataset that gives its role in a run."""
_INVALID_NAME_CHARACTER = re.compile(r"[^\w\- ]")
_MAX_NAME_PART_LENGTH = 100


class MetricPoint(NamedTuple):
    name: str
    value: float | None
    """A point whose value is None or NaN is not logged."""
    step: int = 0


@dataclass(frozen=True, kw_only=True)
class RunPayload:
    key: str
    name: str
    tags: Mapping[str, Any]
    """A tag whose value is None or empty is not logged."""
    params: Mapping[str, Any] = field(default_factory=dict)
    metrics: Iterable[MetricPoint] = ()
    artifact_paths: Iterable[Path] = ()
    corpora: Mapping[str, CorpusMetadata] = field(default_factory=dict)
    """By role: `source` or `target`."""
    started_at: float = field(default_factory=time)
    finished_at: float = field(default_factory=time)
    status: str = "FINISHED"
    model_id: str | None = None
    """The logged model that the metrics describe."""


def log_payload(store: TrackingStore, payload: RunPayload) -> str:
    """Write `payload` to the MLflow run with its key, which is created if necessary, and return the run's ID.

    The status is set last, so a run whose logging was interrupted stays RUNNING and is completed by the next call.
    """
    client = store.client
    if payload.key not in store.runs_by_key:
        tags = {name: str(value) for name, value in payload.tags.items() if value not in (None, "")}
        tags[KEY_TAG] = payload.key
        start_time = _to_milliseconds(payload.started_at)
        store.runs_by_key[payload.key] = client.create_run(store.experiment_id, start_time, tags, payload.name)
    run_id = store.runs_by_key[payload.key].info.run_id
    end_time = _to_milliseconds(payload.finished_at)

    params = [Param(name, str(value)) for name, value in payload.params.items()]
    client.log_batch(run_id, build_metrics(payload.metrics, end_time, payload.model_id), params)
    for role, corpus in payload.corpora.items():
        profile = {"num_rows": sum(corpus.row_counts.values()), **corpus.row_counts}
        dataset = Dataset(corpus.name, corpus.hash, "code", json.dumps({"tags": {}}), profile=json.dumps(profile))
        client.log_inputs(run_id, [DatasetInput(dataset, [InputTag(CONTEXT_TAG, role)])])
    for path in payload.artifact_paths:
        if path.is_dir():
            client.log_artifacts(run_id, str(path), path.name)
        else:
            client.log_artifact(run_id, str(path))

    client.set_terminated(run_id, payload.status, end_time)
    store.refresh_run(run_id)
    return run_id


def build_metrics(points: Iterable[MetricPoint], timestamp: int, model_id: str | None = None) -> list[Metric]:
    return [
        Metric(name, value, timestamp, step, model_id=model_id)
        for name, value, step in points
        if value is not None and not math.isnan(value)
    ]


def flatten_metrics(values: Mapping[str, Any], prefix: str = "") -> Iterator[MetricPoint]:
    """Yield the numbers in nested mappings, with their keys joined by underscores, as in `test_f1`."""
    for key, value in values.items():
        name = _sanitize_name(str(key))
        if isinstance(value, Mapping):
            yield from flatten_metrics(value, f"{prefix}{name}_")
        elif not isinstance(value, str):
            yield MetricPoint(prefix + name, value)


def _sanitize_name(name: str) -> str:
    """MLflow refuses a metric name with a class such as `hate+abuse` in it. A hash keeps changed names distinct."""
    valid_name = _INVALID_NAME_CHARACTER.sub("_", name)[:_MAX_NAME_PART_LENGTH]
    return name if valid_name == name else f"{valid_name}-{hash_values(name)[:4]}"


def _to_milliseconds(seconds: float) -> int:
    return int(1000 * seconds)
