"""The method-author API, as a project's `methods/NAME.py` uses it."""

import numpy as np
import pytest
import synthetic_corpora
from training_helpers import train_run

import otnn
from otnn.corpora.merging import merge_corpora
from otnn.corpora.transfer_data import TransferData

COMMON_SOURCE_CODE = """
from torch.nn.functional import cross_entropy

from otnn.model.classifier import Classifier
from otnn.training.batches import Batches
from otnn.training.losses import on


def train_network(task, network, subset, on_step=lambda step: None, **options):
    tokens, validation_tokens = task.tokens(subset), task.tokens(task.validation)
    batches = Batches((len(subset),), task.settings.train.batch_size, task.seed)

    def generate_losses(step):
        on_step(step)
        (indices,) = batches[step]
        logits = network(tokens[indices])
        yield {"loss": cross_entropy(logits, on(logits, subset.labels[indices]))}

    task.fit(network, generate_losses, batches.per_epoch, lambda: network.infer(validation_tokens), **options)
    return batches.per_epoch
"""

TWO_FITS_METHOD = """
def fit(task):
    network = Classifier(task.encoder, task.train.classes)
    for name, subset, epochs in [("first", task.matching_source, 1), ("second", task.train, 3)]:
        steps = []
        steps_per_epoch = train_network(task, network, subset, steps.append, epochs=epochs)
        task.notes[f"{name}_expected"] = epochs * steps_per_epoch
        task.notes[f"{name}_executed"] = len(steps)
    return network
"""

TASK_MEMBERS_METHOD = """
import numpy as np


def fit(task):
    subset = task.train[np.array([3, 1])]
    assert subset.texts == [task.train.texts[3], task.train.texts[1]]
    assert subset.labels.tolist() == task.train.labels[[3, 1]].tolist()
    assert sorted(task.labelled.texts) == sorted(task.train.texts + task.validation.texts)

    vectors, source_vectors = task.vectors(task.train), task.vectors(task.source)
    similarities = vectors @ source_vectors.T
    neighbor_indices = task.neighbors(task.train, task.source, 3)
    expected_similarities = -np.sort(-similarities, axis=1)[:, :3]
    assert np.allclose(np.take_along_axis(similarities, neighbor_indices, axis=1), expected_similarities, atol=1e-5)
    assert task.encoder(task.tokens(subset)).shape == (2, vectors.shape[1])

    task.notes["seed"] = task.seed
    task.notes["labeled_rows"] = len(task.labelled)
    task.notes["source_classes"] = task.source.classes
    task.notes["matching_classes"] = task.matching_source.classes
    for index, source in enumerate(task.sources):
        task.notes[f"source_{index}_rows"] = len(source)
    weights = task.weights(task.train)
    if weights is not None:
        task.notes["weight_ratio"] = float(weights[1] / weights[0])
    return Classifier(task.encoder, task.train.classes).eval()
"""

FITTED_METHOD = """
from otnn.methods.sequential import after_source
from otnn.training.fitted import Fitted


def fit(task):
    network = after_source(task)
    train_network(task, network, task.train)

    def select_threshold(scores):
        task.notes["threshold_rows"] = len(scores)
        return 0.125

    def refit_network():
        train_network(task, network, task.labelled, keep_last=True)

    return Fitted(network, threshold=select_threshold, refit=refit_network if task.settings.auto.refit else None)
"""

FIT_OPTIONS_METHOD = """
def fit(task):
    network = Classifier(task.encoder, task.train.classes)
    initial_state = {name: value.clone() for name, value in network.state_dict().items()}
    options = {"learning_rates": {"encoder": 0.0}, "keep_last": True, "epochs": 2, "learning_rate": 0.01}
    task.notes["steps_per_epoch"] = train_network(task, network, task.train, **options)
    changed_names = [name for name, value in network.state_dict().items() if not value.equal(initial_state[name])]
    assert sorted(changed_names) == ["head.bias", "head.weight"]
    return network
"""

SPLIT_BATCH_METHOD = """
import numpy as np


def fit(task):
    network = Classifier(task.encoder, task.train.classes)
    tokens, validation_tokens = task.tokens(task.train), task.tokens(task.validation)
    batches = Batches((len(task.train),), task.settings.train.batch_size, task.seed)

    def generate_losses(step):
        network.eval()  # Dropout masks would depend on the number of chunks.
        (indices,) = batches[step]
        for chunk in np.array_split(indices, CHUNK_COUNT):
            logits = network(tokens[chunk])
            loss = cross_entropy(logits, on(logits, task.train.labels[chunk]), reduction="sum") / len(indices)
            yield {"loss": loss, "chunk_count": 1}

    task.fit(network, generate_losses, batches.per_epoch, lambda: network.infer(validation_tokens), epochs=1)
    return network
"""


def train_project_method(directory, encoder, source_code, data, overrides=(), **options):
    (directory / "methods").mkdir(parents=True, exist_ok=True)
    (directory / "methods" / "custom.py").write_text(COMMON_SOURCE_CODE + source_code)
    return train_run(directory, encoder, "custom", data, overrides, **options)


def test_second_fit_runs_its_own_steps_when_checkpoint_exists(tmp_path, encoder, data):
    run = train_project_method(tmp_path, encoder, TWO_FITS_METHOD, data, checkpoint_seconds=0)
    notes = run.metrics.notes
    assert notes["first_executed"] == notes["first_expected"]
    assert notes["second_executed"] == notes["second_expected"] == run.metrics.step_count


def test_second_fit_resumes_from_its_own_checkpoint_after_interruption(tmp_path, encoder, data):
    expected_run = train_project_method(tmp_path / "uninterrupted", encoder, TWO_FITS_METHOD, data)
    second_step_count = expected_run.metrics.notes["second_expected"]
    assert second_step_count != expected_run.metrics.notes["first_expected"]

    def interrupt_second_fit(title, step_number, total_steps):
        if title.startswith("Training") and (step_number, total_steps) == (5, second_step_count):
            raise KeyboardInterrupt

    directory = tmp_path / "interrupted"
    with pytest.raises(KeyboardInterrupt):
        train_project_method(
            directory, encoder, TWO_FITS_METHOD, data, checkpoint_seconds=0, progress=interrupt_second_fit
        )
    resumed_run = train_project_method(directory, encoder, TWO_FITS_METHOD, data, checkpoint_seconds=0)

    assert resumed_run.metrics.notes["first_executed"] == 1  # The last step of a fit has no checkpoint.
    assert resumed_run.metrics.notes["second_executed"] == second_step_count - 4
    assert resumed_run.read_history().equals(expected_run.read_history())
    assert resumed_run.read_scored_rows("test").equals(expected_run.read_scored_rows("test"))


@pytest.mark.parametrize("has_class_weights", [True, False])
def test_task_exposes_documented_members(has_class_weights, tmp_path, encoder):
    sources = [synthetic_corpora.create_corpus("big", 120, 1), synthetic_corpora.create_corpus("other", 60, 7)]
    target = synthetic_corpora.create_corpus("small", 200, 2, shares=(3, 1))
    data = TransferData.split(merge_corpora(sources), target, None, 0)
    overrides = {"train.class_weights": has_class_weights}
    notes = train_project_method(tmp_path, encoder, TASK_MEMBERS_METHOD, data, overrides, seed=3).metrics.notes

    source_row_counts = data.source.rows.query("part == 'train'")["origin"].value_counts()
    expected = {
        "seed": 3,
        "labeled_rows": len(data.get_rows("train")) + len(data.get_rows("validation")),
        "source_classes": 2,
        "matching_classes": 2,
        "source_0_rows": source_row_counts["big"],
        "source_1_rows": source_row_counts["other"],
    }
    if has_class_weights:
        negative_count, positive_count = np.bincount(data.get_rows("train")["label"])
        expected["weight_ratio"] = negative_count / positive_count
    assert notes == pytest.approx(expected)


def test_matching_source_skips_run_when_labels_differ(tmp_path, encoder):
    data = synthetic_corpora.create_transfer_data(("fine", "abuse", "spam"), source_classes=("fine", "abuse"))
    assert train_project_method(tmp_path, encoder, TWO_FITS_METHOD, data).status == "skipped"


def test_fitted_sets_threshold_and_refits_after_validation(tmp_path, encoder):
    data = synthetic_corpora.create_transfer_data(noise=0.3)
    refit_run = train_project_method(tmp_path, encoder, FITTED_METHOD, data, {"auto.refit": True})
    plain_run = train_project_method(tmp_path, encoder, FITTED_METHOD, data, {"auto.refit": False})

    assert otnn.load(refit_run.directory).decision.threshold == 0.125
    assert refit_run.metrics.notes["threshold_rows"] == len(data.get_rows("validation"))
    assert refit_run.metrics.notes["source_steps"] > 0
    assert refit_run.read_scored_rows("validation").equals(plain_run.read_scored_rows("validation"))
    assert not refit_run.read_scored_rows("test").equals(plain_run.read_scored_rows("test"))


def test_task_fit_applies_keyword_arguments(tmp_path, encoder, data):
    metrics = train_project_method(tmp_path, encoder, FIT_OPTIONS_METHOD, data).metrics
    assert metrics.step_count == metrics.best_step == 2 * metrics.notes["steps_per_epoch"]


def test_task_fit_accumulates_several_yields_into_one_step(tmp_path, encoder, data):
    def train_with_chunks(chunk_count):
        source_code = f"{SPLIT_BATCH_METHOD}\nCHUNK_COUNT = {chunk_count}\n"
        return train_project_method(tmp_path, encoder, source_code, data).read_history()

    expected_history = train_with_chunks(1)
    split_history = train_with_chunks(2)
    assert set(split_history["chunk_count"]) == {2}
    assert split_history["loss"].tolist() == pytest.approx(expected_history["loss"].tolist(), rel=1e-3)
