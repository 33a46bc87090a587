"""Executing a run specification against the artifact cache: train, evaluate, write."""

import platform
from pathlib import Path

import torch

from otnn.encoder.device import DeviceConfig
from otnn.inference.provenance import HardwareInfo
from otnn.runs.data_cache import load_run_data
from otnn.runs.spec import RunSpec
from otnn.runs.train import create_task, train_model
from otnn.runs.writer import RunDescription, write_run
from otnn.training.context import ExecutionContext


def execute_run(spec: RunSpec, context: ExecutionContext, checkpoint_directory: Path, output_directory: Path) -> None:
    """Fill `output_directory` with the run's files."""
    data = load_run_data(spec, context.cache)
    result = train_model(spec, data, context, checkpoint_directory, with_int8_check=spec.keep_model)
    history = result.history
    training_metrics = {"steps": history.step_count, "best_step": history.best_step, "train_seconds": history.seconds}
    if history.step_count:
        training_metrics["epoch_seconds"] = history.seconds * history.steps_per_epoch / history.step_count
    description = RunDescription(
        key=spec.key,
        name=spec.name,
        method=spec.method.name,
        method_version=spec.method.version,
        source=data.source.name if data.source else None,
        seed=spec.seed,
        encoder_revisions=spec.encoder_revisions,
        commit=spec.commit,
        hardware=_describe_hardware(result.device_config),
        settings=spec.setting_values,
        int8_check=result.int8_check,
        fold_count=result.fold_count,
        training_metrics=training_metrics | result.notes,
        history_rows=history.rows,
    )
    model = write_run(
        output_directory, result.model, data, result.validation_prediction, description, result.validation_rows
    )
    if spec.keep_model:
        model.save(output_directory / "model")


def precompute_features(spec: RunSpec, context: ExecutionContext, with_embeddings: bool) -> list[Path]:
    """Preprocess the run's texts, embed them if asked and the method needs it, and return those cache entries."""
    data = load_run_data(spec, context.cache)
    task = create_task(spec, data, context, context.cache.get_scratch_directory("runs", spec.key))
    subsets = [task.labelled, *([task.source] if data.source else [])]
    entries = [subset.corpus_texts.cache_entry for subset in subsets]
    if with_embeddings and spec.method.reads_setting("neighbors.encoder"):
        entries += [task.features.get_embeddings_entry(subset.corpus_texts) for subset in subsets]
    return entries


def _describe_hardware(device_config: DeviceConfig) -> HardwareInfo:
    device = device_config.device
    device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{platform.machine()} {device}"
    precision = str(device_config.dtype).removeprefix("torch.")
    return HardwareInfo(device=device_name, precision=precision, thread_count=torch.get_num_threads())
