"""`auto` against SetFit on six pairs, with the same encoder, 500 labels and test rows."""

import contextlib
import io
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.harness import Contender, Measurement
from benchmarks.project import LABELED_ROW_COUNT
from benchmarks.tables import Rows, SingleWorkloadSection, format_disturbance
from benchmarks.workload import ENCODERS, MAX_LENGTH, Workload
from otnn.core.metrics import compute_f1, compute_macro_f1
from otnn.corpora.corpus import Corpus
from otnn.corpora.download import fetch_dataset
from otnn.corpora.store import read_corpus
from otnn.corpora.transfer_data import TransferData
from otnn.methods.catalog import METHODS
from otnn.runs.spec import RunSpec
from otnn.runs.train import train_model
from otnn.settings.keys import validate_settings
from otnn.settings.presets import get_preset_values


class SetFitConfig(NamedTuple):
    pair_count: int
    learning_rate: float
    matches_auto: bool
    """Use `auto`'s precision and class weights."""


PAIRS = validate_settings(get_preset_values("cpu")).pairs
TARGET_NAMES = list(dict.fromkeys(pair.target for pair in PAIRS))
SETFIT_CONFIGS = {
    "SetFit, 4,000 pairs": SetFitConfig(4000, 2e-5, matches_auto=False),
    "SetFit, 2,000 pairs, with auto's learning rate, precision and class weights": SetFitConfig(
        2000, 1e-4, matches_auto=True
    ),
}
MEASURE_TITLES = {"f1": "F1", "macro_f1": "macro-F1", "seconds": "s", "target_seconds": "s without the source stage"}


def load_corpus(workload: Workload, name: str) -> Corpus:
    data_directory = Path(mkdtemp(dir=workload.scratch_directory))
    fetch_dataset(name, data_directory / name, workload.corpora_directory)
    return read_corpus(data_directory, name)


def compute_test_scores(data: TransferData, predictions: np.ndarray) -> dict[str, float]:
    labels = data.get_rows("test")["label"].to_numpy()
    return {"f1": 100 * compute_f1(labels, predictions, 2), "macro_f1": 100 * compute_macro_f1(labels, predictions, 2)}


def measure_auto(source_name: str, target_name: str, workload: Workload) -> dict[str, float]:
    """Time the training of a model from raw rows and an empty cache."""
    source, target = load_corpus(workload, source_name), load_corpus(workload, target_name)
    data = TransferData.split(source, target, LABELED_ROW_COUNT, 0)
    method = METHODS["auto"]
    overrides = {"train.encoder": ENCODERS[workload.encoder_name], "train.device": workload.device}
    settings = method.resolve_settings(validate_settings(get_preset_values("own")), overrides)
    method.load_fit_function()  # Neither contender's imports are timed.

    stop_timer = workload.start_timer()
    result = train_model(RunSpec.create(method.name, method, settings, 0, Path.cwd()), data)
    seconds = stop_timer()
    scores = compute_test_scores(data, result.model.classify(data.get_rows("test")["text"]).classes)
    return scores | {"seconds": seconds, "target_seconds": seconds - result.notes["source_seconds"]}


def measure_setfit(target_name: str, config: SetFitConfig, workload: Workload) -> dict[str, float]:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    data = TransferData.split(None, load_corpus(workload, target_name), LABELED_ROW_COUNT, 0)
    rows = data.drop_test_rows().target.rows
    device_config = workload.device_config
    arguments = TrainingArguments(
        output_dir=mkdtemp(dir=workload.scratch_directory),
        num_iterations=config.pair_count // (2 * LABELED_ROW_COUNT),
        body_learning_rate=config.learning_rate,
        max_length=MAX_LENGTH,
        seed=0,
        report_to="none",
        save_strategy="no",
        show_progress_bar=False,
    )

    stop_timer = workload.start_timer()
    head_options = {"class_weight": "balanced"} if config.matches_auto else {}
    model = SetFitModel.from_pretrained(
        str(workload.encoder_directory), device=workload.device, head_params=head_options
    )
    model.model_body.max_seq_length = MAX_LENGTH
    if config.matches_auto and device_config.dtype != torch.float32:
        transformer = model.model_body[0]
        transformer.forward = torch.autocast(device_config.device.type, device_config.dtype)(transformer.forward)
    dataset = Dataset.from_dict({"text": rows["text"].tolist(), "label": rows["label"].tolist()})
    with contextlib.redirect_stdout(io.StringIO()):
        Trainer(model=model, args=arguments, train_dataset=dataset).train()
    seconds = stop_timer()
    predictions = model.predict(data.get_rows("test")["text"].tolist(), as_numpy=True)
    return compute_test_scores(data, np.asarray(predictions, np.int64)) | {"seconds": seconds}


def build_rows(measurements: dict[str, Measurement]) -> Rows:
    pair_measurements = {"auto": [measurements[f"auto, {pair}"] for pair in PAIRS]}
    for config_name in SETFIT_CONFIGS:
        pair_measurements[config_name] = [measurements[f"{config_name}, {pair.target}"] for pair in PAIRS]
    rows = [["Contender", "Measure", *map(str, PAIRS), "mean"]]
    for contender_name, row_measurements in pair_measurements.items():
        for key in row_measurements[0].value:
            cells = [f"{item.value[key]:.1f}{format_disturbance(item)}" for item in row_measurements]
            mean = fmean(item.value[key] for item in row_measurements)
            rows.append([contender_name, MEASURE_TITLES[key], *cells, f"{mean:.1f}"])
    return rows


SETFIT_CONTENDERS = [
    Contender(f"{config_name}, {target_name}", partial(measure_setfit, target_name, config))
    for config_name, config in SETFIT_CONFIGS.items()
    for target_name in TARGET_NAMES
]
AUTO_CONTENDERS = [
    Contender(f"auto, {pair}", partial(measure_auto, pair.source, pair.target), tunes_allocator=True) for pair in PAIRS
]
SECTION = SingleWorkloadSection("Against SetFit", SETFIT_CONTENDERS + AUTO_CONTENDERS, build_rows)
