"""The schedule, model selection, checkpoints and freezing."""

import math

import numpy as np
import pytest
from safetensors.numpy import load_file
from synthetic_corpora import create_transfer_data
from training_helpers import train_run

import otnn
from otnn.core.arrays import softmax
from otnn.core.metrics import compute_log_loss
from otnn.settings.schema import TrainSettings
from otnn.storage.cache import ArtifactCache
from otnn.training.trainer import compute_lr_multiplier


def read_validation_history(run):
    return run.read_history().dropna(subset="validation_merit").set_index("step")


def test_trainer_validates_each_epoch_and_keeps_the_best_state(tmp_path, encoder):
    data = create_transfer_data(noise=0.6)
    overrides = {"train.epochs": 12, "train.select": "loss", "train.class_weights": False, "train.learning_rate": 1e-2}
    run = train_run(tmp_path, encoder, "target-ft", data, overrides)
    validation_losses = read_validation_history(run)["validation_loss"]
    steps_per_epoch = math.ceil(len(data.get_rows("train")) / 16)
    assert list(validation_losses.index) == [steps_per_epoch * epoch for epoch in range(1, 13)]
    assert run.metrics.best_step == validation_losses.idxmin() < run.metrics.step_count

    validation_rows = data.get_rows("validation")
    logits = otnn.load(run.directory, "cpu", "fp32").scorer.score(validation_rows["text"].tolist()).logits
    stored_loss = compute_log_loss(validation_rows["label"].to_numpy(), softmax(logits))
    assert stored_loss == pytest.approx(validation_losses.min(), abs=1e-3)


def test_step_budget_validates_at_intervals(tmp_path, encoder):
    run = train_run(tmp_path, encoder, "otnn", create_transfer_data(), {"train.max_steps": 13})
    assert run.metrics.step_count == 13
    assert list(read_validation_history(run).index) == [2, 4, 6, 8, 10, 12, 13]


def test_auto_step_budget_covers_three_target_epochs(tmp_path, encoder):
    data, overrides = create_transfer_data(), {"train.epochs": 10, "train.freeze": "all"}
    assert train_run(tmp_path, encoder, "mixed-ft", data, overrides).metrics.step_count == 130
    run = train_run(tmp_path, encoder, "mixed-ft", data, overrides | {"train.batch_size": 1})
    assert run.metrics.step_count == 3 * len(data.get_rows("train"))


@pytest.mark.parametrize(
    ("method_name", "corpus_name", "device"),
    [
        ("otnn", "small", "cpu"),
        ("seq-ft", "big", "cpu"),
        ("pretrand", "small", "cpu"),
        ("cnn", "small", "cpu"),
        pytest.param("otnn", "small", "cuda", marks=pytest.mark.gpu),
    ],
)
def test_resumed_run_equals_uninterrupted_run(method_name, corpus_name, device, tmp_path, encoder):
    data, overrides, reported_steps = create_transfer_data(noise=0.3), {"train.device": device}, []

    def interrupt_once(title, done_count, total_count):
        if title == f"Training on {corpus_name}":
            reported_steps.append(done_count)
            if reported_steps == list(range(1, 12)):
                raise KeyboardInterrupt

    def train_with_interruption():
        options = {"progress": interrupt_once, "checkpoint_seconds": 0}
        return train_run(tmp_path / "resumed", encoder, method_name, data, overrides, **options)

    with pytest.raises(KeyboardInterrupt):
        train_with_interruption()
    assert not ArtifactCache(tmp_path / "resumed").list_entries("runs")
    resumed = train_with_interruption()
    expected = train_run(tmp_path / "uninterrupted", encoder, method_name, data, overrides)
    assert reported_steps[10:13] == [11, 11, 12]
    assert resumed.read_scored_rows("test").equals(expected.read_scored_rows("test"))
    assert resumed.read_history().equals(expected.read_history())
    assert not list((tmp_path / "resumed" / "work").iterdir())


def test_diverging_run_fails_with_its_reason(tmp_path, encoder):
    failure = train_run(tmp_path, encoder, "target-ft", create_transfer_data(), {"train.learning_rate": 1e30})
    assert failure.status == "failed" and "diverged" in failure.reason


@pytest.mark.parametrize(("freeze", "expected_layers"), [(0, [0, 1]), (1, [1]), ("all", [])])
def test_frozen_layers_keep_their_weights(freeze, expected_layers, tmp_path, encoder):
    run = train_run(tmp_path, encoder, "target-ft", create_transfer_data(), {"train.freeze": freeze, "train.epochs": 1})
    initial, trained = (load_file(path / "model.safetensors") for path in (encoder, run.model_directory / "encoder"))
    keys = [f"encoder.layer.{layer}.output.dense.weight" for layer in (0, 1)]
    assert [
        layer for layer, key in enumerate(keys) if not np.array_equal(initial[key], trained[key])
    ] == expected_layers


def test_overlong_rows_are_dropped_from_training_but_scored(tmp_path, encoder):
    data = create_transfer_data()
    overrides = {"train.max_length": 8, "train.drop_overlong": True, "train.batch_size": 1, "train.epochs": 1}
    run = train_run(tmp_path, encoder, "target-ft", data, overrides)
    assert run.metrics.step_count == sum(len(text.split()) <= 6 for text in data.get_rows("train")["text"])
    assert len(run.read_scored_rows("test")) == len(data.get_rows("test"))


def test_learning_rate_warms_up_then_decays_or_stays_constant():
    multipliers = [compute_lr_multiplier(step, 6, TrainSettings(warmup=0.34)) for step in range(6)]
    assert multipliers == [0.5, 1, 1, 0.75, 0.5, 0.25]
    assert {compute_lr_multiplier(step, 6, TrainSettings(warmup=0, decay=False)) for step in range(6)} == {1}
