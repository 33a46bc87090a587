"""The agreement objective of ce-knn."""

from dataclasses import replace

import pytest
import synthetic_corpora
from training_helpers import create_task

from otnn.corpora.transfer_data import TransferData
from otnn.encoder.device import to_device
from otnn.methods import ce_knn
from otnn.model.cross_encoder import CrossEncoder, ReferenceSet

K = 4
QUERY_COUNT = 21


@pytest.fixture
def task(tmp_path, encoder):
    """A task whose source has two copies of each text."""
    source = synthetic_corpora.create_corpus("big", 40, 1)
    duplicated_source = replace(source, rows=source.rows.loc[source.rows.index.repeat(2)])
    data = TransferData.split(duplicated_source, synthetic_corpora.create_corpus("small", 100, 2), None, 0)
    return create_task(tmp_path, encoder, "ce-knn", data, {"ce_knn.k": K, "ce_knn.queries": QUERY_COUNT})


@pytest.fixture
def network(task):
    source = task.matching_source
    references = ReferenceSet(task.features.sentence_encoder, source.texts, task.vectors(source))
    return CrossEncoder(task.encoder, 2, K, references).eval()


def compute_batch_losses(task, network):
    """Return the loss of each batch of the source stage's first step."""
    objective = ce_knn.AgreementObjective(task, network, task.matching_source, exclude_self=True)
    batches = [to_device(batch.inputs, network.encoder.device) for batch in objective.prepare_batches(0)]
    return [objective.compute_loss(network, batch)["loss"].item() for batch in batches]


def test_agreement_objective_never_pairs_source_text_with_itself(task, network, monkeypatch):
    tokenize = task.encoder.tokenize
    pairs = []

    def record_pairs(queries, neighbors):
        pairs.extend(zip(queries, neighbors, strict=True))
        return tokenize(queries, neighbors)

    monkeypatch.setattr(task.encoder, "tokenize", record_pairs)
    compute_batch_losses(task, network)
    assert len(pairs) == QUERY_COUNT * K
    assert all(query != neighbor for query, neighbor in pairs)


def test_agreement_objective_batch_losses_sum_to_step_loss(task, network, monkeypatch):
    monkeypatch.setattr(ce_knn, "MAX_PAIRS_PER_BATCH", 1000)
    (step_loss,) = compute_batch_losses(task, network)
    monkeypatch.setattr(ce_knn, "MAX_PAIRS_PER_BATCH", 16)
    batch_losses = compute_batch_losses(task, network)
    assert len(batch_losses) == 6
    assert sum(batch_losses) == pytest.approx(step_loss, rel=1e-5)
