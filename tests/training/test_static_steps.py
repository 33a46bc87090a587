"""Static shapes and CUDA graph replay against the eager step."""

import numpy as np
import pytest
import torch
from synthetic_corpora import WORDS, create_transfer_data
from tiny_models import create_encoder
from training_helpers import create_task, train_run

import otnn
from otnn.core.arrays import softmax
from otnn.core.metrics import compute_log_loss
from otnn.encoder import encoder as encoder_module
from otnn.encoder.backends.cuda import CudaBackend
from otnn.encoder.device import map_arrays
from otnn.methods.catalog import METHODS
from otnn.methods.transport import TransportObjective
from otnn.model.classifier import Classifier
from otnn.runs.jobs import JobFailure
from otnn.training.eager_runner import EagerStepRunner
from otnn.training.graph_runner import CudaGraphStepRunner, StaticInputs

CUDA = {"train.device": "cuda"}
# A small k leaves most source rows without mass, so that the plan skips them.
SKIPPING = {"ot.k": 2, "train.epochs": 2, "train.learning_rate": 1e-3}
CASES = [
    ("target-ft", "bert", {"train.clip": 0.5, "train.weight_decay": 0.1}),
    ("otnn", "bert", SKIPPING),
    ("otnn", "mpnet", SKIPPING | {"train.pooling": "cls", "train.freeze": 1}),
    ("otnn-sloss", "albert", SKIPPING),
]


def create_encoder_without_dropout(directory, family):
    return create_encoder(directory, family, WORDS, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)


def assert_same_history(actual_run, expected_run, tolerance):
    actual, expected = actual_run.read_history(), expected_run.read_history()
    np.testing.assert_allclose(actual[expected.columns], expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("method_name", "family", "overrides"), CASES)
def test_static_steps_match_eager_cpu_steps(method_name, family, overrides, device, tmp_path, monkeypatch):
    encoder, data = create_encoder_without_dropout(tmp_path / "encoder", family), create_transfer_data(noise=0.3)
    overrides = {"train.epochs": 2, "train.learning_rate": 1e-3, "train.select": "loss"} | overrides
    expected = train_run(tmp_path / "eager", encoder, method_name, data, overrides)
    monkeypatch.setattr(encoder_module, "CpuBackend", CudaBackend)
    actual = train_run(tmp_path / "static", encoder, method_name, data, overrides | {"train.device": device})
    assert_same_history(actual, expected, tolerance=2e-3)


def test_static_batches_have_few_signatures_and_survive_the_input_buffer(tmp_path, encoder, monkeypatch):
    monkeypatch.setattr(encoder_module, "CpuBackend", CudaBackend)
    task = create_task(tmp_path, encoder, "otnn", create_transfer_data(), SKIPPING)
    objective = TransportObjective(task, Classifier(task.encoder, 2), task.train, **METHODS["otnn"].options)
    buffers, kept_row_counts = {}, set()
    for step in range(60):
        (batch,) = objective.prepare_batches(step)
        signature = map_arrays(lambda array: array.shape, batch.inputs)
        buffer = buffers.setdefault(signature, StaticInputs(batch.inputs, torch.device("cpu")))
        buffer.load(batch.inputs)
        torch.testing.assert_close(buffer.tensors.layout[:4], map_arrays(torch.from_numpy, batch.inputs.layout[:4]))
        assert np.array_equal(buffer.tensors.plan, batch.inputs.plan)
        kept_row_counts.add(batch.statistics["source_rows"])
    assert len(buffers) <= 2 < len(kept_row_counts)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_otnn_learns_on_a_gpu_with_the_configured_runner(precision, cuda_graphs, tmp_path, encoder, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    overrides = CUDA | {"train.precision": precision, "train.cuda_graphs": cuda_graphs, "train.clip": 5.0}
    run = train_run(tmp_path, encoder, "otnn", create_transfer_data(), overrides)
    assert run.metrics.test["macro_f1"] > 0.9
    assert len(replays) == (run.metrics.step_count - 1 if cuda_graphs else 0)


@pytest.mark.gpu
def test_replayed_dropout_matches_eager_dropout(tmp_path, encoder, monkeypatch):
    data, overrides = create_transfer_data(noise=0.3), CUDA | SKIPPING
    actual = train_run(tmp_path / "replayed", encoder, "otnn", data, overrides)
    monkeypatch.setattr("otnn.training.trainer.CudaGraphStepRunner", EagerStepRunner)
    assert_same_history(actual, train_run(tmp_path / "eager", encoder, "otnn", data, overrides), tolerance=1e-4)


@pytest.mark.gpu
def test_validation_sees_the_replayed_weights(tmp_path, encoder):
    data = create_transfer_data()
    overrides = CUDA | {"train.precision": "bf16", "train.select": "loss", "train.class_weights": False}
    run = train_run(tmp_path, encoder, "target-ft", data, overrides)
    validation_rows = data.get_rows("validation")
    logits = otnn.load(run.directory, "cuda", "bf16").scorer.score(validation_rows["text"].tolist()).logits
    stored_loss = compute_log_loss(validation_rows["label"].to_numpy(), softmax(logits))
    assert run.metrics.best_step == run.metrics.step_count
    assert stored_loss == pytest.approx(run.read_history()["validation_loss"].min(), rel=1e-4)


@pytest.mark.gpu
def test_out_of_memory_during_capture_fails_that_run_alone(tmp_path, encoder, monkeypatch):
    execute_step = CudaGraphStepRunner._execute_step

    def allocate_too_much(runner, tensors):
        terms = execute_step(runner, tensors)
        if torch.cuda.is_current_stream_capturing():
            torch.empty(1 << 42, dtype=torch.uint8, device="cuda")
        return terms

    data = create_transfer_data()
    with monkeypatch.context() as patch:
        patch.setattr(CudaGraphStepRunner, "_execute_step", allocate_too_much)
        failure = train_run(tmp_path, encoder, "target-ft", data, CUDA)
    assert isinstance(failure, JobFailure) and "out of memory" in failure.reason
    assert train_run(tmp_path, encoder, "target-ft", data, CUDA).metrics.test["macro_f1"] > 0.9


@pytest.mark.gpu
def test_resident_encoder_is_loaded_once_and_stays_pretrained(tmp_path, encoder, monkeypatch):
    data, resident_encoder = create_transfer_data(noise=0.3), {}
    first = train_run(tmp_path / "first", encoder, "target-ft", data, CUDA, resident_encoder=resident_encoder)
    monkeypatch.setattr(encoder_module, "load_pretrained", pytest.fail)
    second = train_run(tmp_path / "second", encoder, "target-ft", data, CUDA, resident_encoder=resident_encoder)
    assert_same_history(second, first, tolerance=1e-4)
