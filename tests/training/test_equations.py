"""The transport objective against Equations 5 to 7, written out with loops on the plain transformers model."""

import numpy as np
import pytest
import synthetic_corpora
import torch
from hypothesis import given
from hypothesis import strategies as st
from training_helpers import create_task
from transformers import AutoModel, AutoTokenizer

from otnn.core.transport import transport_plan
from otnn.encoder.device import to_device
from otnn.methods.catalog import METHODS
from otnn.methods.transport import TransportObjective
from otnn.model.classifier import Classifier
from otnn.training.batches import Batches

PAPER_SETTINGS = {
    "train.pooling": "cls",
    "train.class_weights": False,
    "train.batch_size": 6,
    "ot.k": 60,
    "ot.skip_mass": 0,
}


def run_objective_step(task, method_name):
    task.session.reset_seed()
    network = Classifier(task.encoder, 2).eval()
    objective = TransportObjective(task, network, task.train, **METHODS[method_name].options)
    (batch,) = objective.prepare_batches(0)
    terms = objective.compute_loss(network, to_device(batch.inputs, task.encoder.device))
    terms["loss"].backward()
    return network, terms | batch.statistics


def run_literal_step(task, encoder, head, preselect, transport, source_loss):
    settings, source, target = task.settings.ot, task.matching_source, task.train
    source_embeddings, target_embeddings = task.vectors(source), task.vectors(target)
    neighbors = [set(np.argsort(-source_embeddings @ embedding)[: settings.k]) for embedding in target_embeddings]
    pool = sorted(set().union(*neighbors)) if preselect else range(len(source))
    m = task.settings.train.batch_size
    pool_indices, target_indices = Batches((len(pool), len(target)), m, task.seed)[0]
    source_indices = [pool[index] for index in pool_indices]

    cost, is_neighbor = np.zeros((m, m)), np.zeros((m, m), bool)
    for i, s in enumerate(source_indices):
        for j, t in enumerate(target_indices):
            distance = ((source_embeddings[s] - target_embeddings[t]) ** 2).sum()
            mismatch = ((np.eye(2)[source.labels[s]] - np.eye(2)[target.labels[t]]) ** 2).sum()
            cost[i, j] = settings.alpha * distance + settings.beta * mismatch
            is_neighbor[i, j] = s in neighbors[t]
    if transport == "neighbors":
        cost[~is_neighbor] = cost.max()
    gamma = transport_plan(cost, settings.epsilon, settings.lam) if transport else np.zeros((m, m))

    model, tokenizer = AutoModel.from_pretrained(encoder).eval(), AutoTokenizer.from_pretrained(encoder)

    def encode_text(text):
        return model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0, 0]

    def compute_cross_entropy(vector, label):
        return -head(vector).log_softmax(0)[label]

    source_vectors = [encode_text(source.texts[s]) for s in source_indices]
    target_vectors = [encode_text(target.texts[t]) for t in target_indices]
    source_labels, target_labels = source.labels[source_indices], target.labels[target_indices]
    loss = 0
    for i in range(m):
        for j in range(m):
            if settings.without != "distance":
                loss = loss + gamma[i, j] * settings.alpha * ((source_vectors[i] - target_vectors[j]) ** 2).sum()
            if settings.without != "label":
                loss = loss + gamma[i, j] * settings.beta * compute_cross_entropy(source_vectors[i], target_labels[j])
        loss = loss + source_loss * settings.theta_s / m * compute_cross_entropy(source_vectors[i], source_labels[i])
        loss = loss + settings.theta_t / m * compute_cross_entropy(target_vectors[i], target_labels[i])
    loss.backward()
    return model, loss, gamma


@pytest.mark.parametrize(
    ("name", "overrides"),
    [(name, {}) for name, method in METHODS.items() if method.module_name == "transport"]
    + [("otnn-sloss", {"ot.without": term}) for term in ("distance", "label")]
    + [("otnn-preselect", {"ot.k": 2, "ot.alpha": 500.0, "ot.epsilon": 0.5, "ot.lambda": 20.0})],
)
def test_loss_and_gradients_equal_the_literal_equations(name, overrides, tmp_path, encoder):
    task = create_task(
        tmp_path, encoder, name, synthetic_corpora.create_transfer_data(noise=0.3), PAPER_SETTINGS | overrides
    )
    network, terms = run_objective_step(task, name)
    head = torch.nn.Linear(32, 2)
    head.load_state_dict(network.head.state_dict())
    model, loss, gamma = run_literal_step(task, encoder, head, **METHODS[name].options)

    assert terms["loss"].item() == pytest.approx(loss.item(), rel=1e-4)
    assert terms.get("plan_mass", 0) == pytest.approx(gamma.sum(), rel=1e-4)
    assert gamma.sum() > 0.01 or METHODS[name].options["transport"] is None
    expected = dict(model.named_parameters()) | dict(head.named_parameters())
    for key, parameter in [*network.encoder.model.named_parameters(), *network.head.named_parameters()]:
        torch.testing.assert_close(parameter.grad.to_dense(), expected[key].grad, rtol=1e-3, atol=2e-4, msg=key)


def test_skipping_low_mass_rows_barely_changes_the_loss(tmp_path, encoder):
    def compute_terms(mass):
        overrides = PAPER_SETTINGS | {"train.batch_size": 32, "ot.k": 2, "ot.skip_mass": mass}
        return run_objective_step(
            create_task(tmp_path, encoder, "otnn", synthetic_corpora.create_transfer_data(), overrides), "otnn"
        )[1]

    baseline, candidate = compute_terms(0), compute_terms(0.002)
    assert baseline["source_rows"] == 32 and candidate["source_rows"] < 16
    assert 0 < candidate["skipped_mass"] <= 0.002
    assert candidate["loss"].item() == pytest.approx(baseline["loss"].item(), rel=0.005)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 16), st.integers(0, 3))
def test_epoch_covers_the_larger_corpus_once_and_the_other_evenly(source_size, target_size, batch_size, epoch):
    batches = Batches((source_size, target_size), batch_size, seed=5)
    steps = [batches[epoch * batches.per_epoch + step] for step in range(batches.per_epoch)]
    assert all(len(first) == len(second) > 0 for first, second in steps)
    for corpus_index, row_count in enumerate((source_size, target_size)):
        counts = np.bincount(np.concatenate([step[corpus_index] for step in steps]), minlength=row_count)
        assert counts.sum() == max(source_size, target_size) and counts.min() >= 1 and counts.max() - counts.min() <= 1
    assert np.array_equal(
        Batches((source_size, target_size), batch_size, seed=5)[epoch * batches.per_epoch][0], steps[0][0]
    )
