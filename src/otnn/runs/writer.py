"""Evaluating a trained model on its test rows, and writing its run directory."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from otnn import __version__
from otnn.core.estimates import estimate_class_scores, estimate_scores
from otnn.core.metrics import compute_class_shares, compute_constant_metrics, is_single_class
from otnn.corpora.transfer_data import TransferData
from otnn.inference.model import Model, Prediction
from otnn.inference.provenance import HardwareInfo, Int8Check, ModelCard, PredictionRates, RunMetrics, RunRecord
from otnn.storage.files import write_json
from otnn.storage.source_hash import hash_source
from otnn.storage.versions import get_training_versions

_RECORDED_LIBRARIES = ("numpy", "pot", "scikit-learn", "sentence-transformers", "tokenizers", "torch", "transformers")


@dataclass(frozen=True, kw_only=True)
class RunDescription:
    """What is known of a run before it is evaluated."""

    key: str
    name: str
    method: str
    method_version: int
    source: str | None
    seed: int
    encoder_revisions: dict[str, str]
    commit: str
    hardware: HardwareInfo
    settings: dict[str, Any]
    int8_check: Int8Check | None = None
    fold_count: int = 0
    training_metrics: dict[str, Any]
    """Under their stored keys: `steps`, `train_seconds`, and any others."""
    history_rows: list[dict[str, float]]


def write_run(
    directory: Path,
    model: Model,
    data: TransferData,
    validation_prediction: Prediction,
    description: RunDescription,
    validation_rows: pd.DataFrame | None = None,
) -> Model:
    """Score the test rows and write every file of a run except its weights. Return `model` with its card.

    `validation_rows` are those of `validation_prediction`; by default the validation split.
    """
    rows_by_split = {
        "validation": data.get_rows("validation") if validation_rows is None else validation_rows,
        "test": data.get_rows("test"),
    }
    predictions = {"validation": validation_prediction, "test": model.classify(rows_by_split["test"]["text"])}
    _write_prediction_tables(directory, model, rows_by_split, predictions)
    pd.DataFrame(description.history_rows or {"step": []}).to_csv(directory / "history.csv", index=False)

    metrics = _compute_run_metrics(model, rows_by_split, predictions, description)
    record = _create_record(model, data, validation_prediction, description)
    write_json(directory / "settings.json", description.settings)
    write_json(directory / "metrics.json", metrics.to_dict())
    record.write(directory / "run.json")
    card = ModelCard.model_validate(record.to_dict() | {"settings": description.settings, "metrics": metrics})
    return replace(model, card=card)


def _write_prediction_tables(
    directory: Path, model: Model, rows_by_split: dict[str, pd.DataFrame], predictions: dict[str, Prediction]
) -> None:
    tables = {}
    for split_name, prediction in predictions.items():
        rows = rows_by_split[split_name]
        columns = {
            "id": rows["id"].tolist(),
            "label": rows["label"].to_numpy(np.int64),
            "prediction": prediction.classes,
        }
        columns |= {f"p{index}": column for index, column in enumerate(prediction.probabilities.T)}
        tables[split_name] = pd.DataFrame({"split": split_name, **columns})
    pd.concat(tables.values()).to_csv(directory / "probabilities.csv", index=False)

    test_table, class_names = tables["test"], np.array(model.labels.names)
    named_table = test_table[["id"]].assign(
        label=class_names[test_table["label"]],
        prediction=class_names[test_table["prediction"]],
        score=predictions["test"].scores,
    )
    named_table.to_csv(directory / "predictions.csv", index=False)


def _compute_run_metrics(
    model: Model,
    rows_by_split: dict[str, pd.DataFrame],
    predictions: dict[str, Prediction],
    description: RunDescription,
) -> RunMetrics:
    class_names = model.labels.names
    scores, constant_scores, class_scores = {}, {}, {}
    for split_name, prediction in predictions.items():
        labels = rows_by_split[split_name]["label"].to_numpy(np.int64)
        is_out_of_fold = split_name == "validation" and description.fold_count > 0
        scores[split_name] = estimate_scores(labels, prediction.classes, prediction.probabilities, is_out_of_fold)
        constant_scores[split_name] = compute_constant_metrics(labels, len(class_names))
        class_scores[split_name] = estimate_class_scores(labels, prediction.classes, class_names, is_out_of_fold)
    return RunMetrics.model_validate(
        {**scores, "constant": constant_scores, "classes": class_scores, **description.training_metrics}
    )


def _create_record(
    model: Model, data: TransferData, validation_prediction: Prediction, description: RunDescription
) -> RunRecord:
    predicted_classes = validation_prediction.classes
    return RunRecord(
        format=RunRecord.CURRENT_FORMAT,
        key=description.key,
        name=description.name,
        method=description.method,
        source=description.source,
        target=data.target.name,
        seed=description.seed,
        encoder_revisions=description.encoder_revisions,
        commit=description.commit,
        hardware=description.hardware,
        int8_check=description.int8_check,
        fold_count=description.fold_count,
        labels=model.labels,
        data=data.metadata,
        is_collapsed=is_single_class(predicted_classes),
        prediction_rates=PredictionRates(
            by_label=compute_class_shares(predicted_classes, model.labels.names),
            truncated=float(validation_prediction.truncated.mean()),
        ),
        otnn_version=__version__,
        finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
        component_versions=get_training_versions() | {"method": description.method_version},
        library_versions=_get_library_versions(),
        source_hash=hash_source("."),
    )


def _get_library_versions() -> dict[str, str]:
    library_versions = {}
    for name in _RECORDED_LIBRARIES:
        try:
            library_versions[name] = version(name)
        except PackageNotFoundError:  # Installed under another distribution name.
            library_versions[name] = "unknown"
    return library_versions
