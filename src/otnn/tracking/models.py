"""Logging of a run's model as an MLflow model that loads where otnn is not installed."""

import logging
import re
import shutil
import warnings
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.entities import LoggedModel, LoggedModelOutput, LoggedModelStatus, Metric
from mlflow.entities import Run as MlflowRun
from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from otnn.corpora.catalog import BUILTIN_CORPORA
from otnn.errors import OtnnError
from otnn.runs.directory import Run
from otnn.storage.source_hash import PACKAGE_DIRECTORY
from otnn.tracking.local_store import encode_artifact_path
from otnn.tracking.payload import CONTEXT_TAG
from otnn.tracking.runs import log_run
from otnn.tracking.store import KEY_TAG, TrackingStore

_logger = logging.getLogger(__name__)
REQUIREMENTS = (
    "emoji",
    "filelock",
    "huggingface-hub",
    "jinja2",
    "mlflow",
    "numpy",
    "pandas",
    "pydantic",
    "regex",
    "safetensors",
    "scipy",
    "sentence-transformers",
    "tokenizers",
    "torch",
    "tqdm",
    "transformers",
    "wordninja",
    "wordsegment",
)
"""The distributions that loading and predicting import, for any kind of model."""
_SOURCE_PATTERNS = ("*.py", "*.jinja")
"""The package's other files stay out of a model, because they include the demo's target corpus."""
_SOURCE_TEXTS_FILE = "source.json"
"""The file in which a cross-encoder stores the texts of its source corpus."""
_SCORE_NAME = re.compile(r"(classes_)?(validation|test)_(?!loss$|merit$).*|constant_test_(macro_)?f1")
"""Matches the final scores among a run's metrics, and not the curves of its training."""
_SIGNATURE = ModelSignature(
    outputs=Schema([ColSpec("string", "prediction"), ColSpec("double", "score"), ColSpec("boolean", "truncated")])
)


def find_logging_restriction(store: TrackingStore, run: Run) -> str | None:
    """Return why the run's model must stay out of MLflow, or None if it may be logged."""
    if store.include_texts or not (run.model_directory and any(run.model_directory.rglob(_SOURCE_TEXTS_FILE))):
        return None
    private_names = [name for name in (run.record.source or "").split("+") if name not in BUILTIN_CORPORA]
    if not private_names:
        return None
    return (
        f"The model of {run.title} contains the texts of {' and '.join(private_names)}, "
        "which reach MLflow only with `registry.texts: true`."
    )


def select_loggable_runs(store: TrackingStore, runs: list[Run]) -> list[Run]:
    """Return the runs whose models may be logged, and log a warning for each of the others."""
    loggable_runs = []
    for run in runs:
        if restriction := find_logging_restriction(store, run):
            _logger.warning("%s It is not registered.", restriction)
        else:
            loggable_runs.append(run)
    return loggable_runs


def log_model(store: TrackingStore, run: Run) -> LoggedModel:
    """Log `run`, which must have its weights, and return its logged model. An existing one is reused.

    Raises:
        OtnnError: The model contains a user's texts, and `store.include_texts` is false.
    """
    if restriction := find_logging_restriction(store, run):
        raise OtnnError(restriction)
    client = store.client
    run_id = log_run(store, run)
    for existing_model in client.search_logged_models([store.experiment_id], f"tags.`{KEY_TAG}` = '{run.key}'"):
        if existing_model.status == LoggedModelStatus.READY:
            return existing_model
        client.delete_logged_model(existing_model.model_id)  # Its upload was interrupted.
    if store.is_deleted(run.key):
        client.restore_run(run_id)

    name = f"{run.record.target}-{run.record.name}".replace(".", "-")
    logged_model = client.create_logged_model(store.experiment_id, name, run_id, {KEY_TAG: run.key})
    attach_run_data(store, logged_model, store.refresh_run(run_id))
    model_id = logged_model.model_id
    with TemporaryDirectory() as temporary_directory:
        code_directory = Path(temporary_directory) / "otnn"
        output_directory = Path(temporary_directory) / "model"
        _copy_package_source(code_directory)
        _save_pyfunc_model(run, code_directory, MlflowModel(run_id=run_id, model_id=model_id), output_directory)
        client.log_model_artifacts(model_id, str(output_directory))
    client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    return client.finalize_logged_model(model_id, LoggedModelStatus.READY)


def attach_run_data(store: TrackingStore, model: LoggedModel, run: MlflowRun) -> None:
    """Give `model` its run's scores, datasets and parameters, unless it has them.

    MLflow knows a model's datasets only through its metrics, so each dataset gets its row count as one.
    """
    if model.params:
        return
    metrics = []
    for dataset_input in run.inputs.dataset_inputs:
        dataset = dataset_input.dataset
        role = next((tag.value for tag in dataset_input.tags if tag.key == CONTEXT_TAG), None)
        values = {name: value for name, value in run.data.metrics.items() if _is_model_metric(name, role)}
        options = {"model_id": model.model_id, "dataset_name": dataset.name, "dataset_digest": dataset.digest}
        metrics += [Metric(name, value, run.info.end_time, 0, **options) for name, value in values.items()]
    store.client.log_batch(run.info.run_id, metrics)
    store.client.log_model_params(model.model_id, run.data.params)


def _is_model_metric(name: str, role: str | None) -> bool:
    return name == f"{role}_row_count" or (role == "target" and bool(_SCORE_NAME.fullmatch(name)))


def _copy_package_source(output_directory: Path) -> None:
    for pattern in _SOURCE_PATTERNS:
        for source_path in PACKAGE_DIRECTORY.rglob(pattern):
            output_path = output_directory / source_path.relative_to(PACKAGE_DIRECTORY)
            output_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source_path, output_path)


def _save_pyfunc_model(run: Run, code_directory: Path, mlflow_model: MlflowModel, output_directory: Path) -> None:
    # MLflow warns that there is no input example. There is none, because it would store a text of the target.
    with warnings.catch_warnings(action="ignore"):
        mlflow.pyfunc.save_model(
            str(output_directory),
            mlflow_model=mlflow_model,
            python_model=str(PACKAGE_DIRECTORY / "tracking" / "pyfunc_model.py"),
            artifacts={"model": encode_artifact_path(run.directory / "model")},
            code_paths=[str(code_directory)],
            signature=_SIGNATURE,
            pip_requirements=[_pin_requirement(name) for name in REQUIREMENTS],
        )


def _pin_requirement(distribution_name: str) -> str:
    # A local version label such as +cpu names a build that the package index does not have.
    public_version = version(distribution_name).partition("+")[0]
    return f"{distribution_name}=={public_version}"
