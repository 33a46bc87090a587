"""CE kNN+ with source pre-training: learn whether a text and each of its source neighbors share a label."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, override

import numpy as np
from torch import Tensor

from otnn.core.neighbors import find_nearest_neighbors
from otnn.errors import UnsupportedRunError
from otnn.methods.catalog import METHODS
from otnn.model.cross_encoder import CrossEncoder, ReferenceSet
from otnn.training.batches import Batches
from otnn.training.losses import compute_classification_loss
from otnn.training.objectives import Objective, PreparedBatch
from otnn.training.source_stage import load_or_train_source_model
from otnn.training.subsets import LabeledSubset
from otnn.training.task import Task
from otnn.training.trainer import Trainer, TrainerConfig, TrainingHistory

MAX_PAIRS_PER_BATCH = 64


def fit(task: Task) -> CrossEncoder:
    source, settings = task.matching_source, task.settings.ce_knn
    references = ReferenceSet(task.features.sentence_encoder, source.texts, task.vectors(source))
    task.session.reset_seed()
    network = CrossEncoder(task.encoder, source.classes, settings.k, references)

    def train_on_source(config: TrainerConfig) -> TrainingHistory:
        return Trainer(config, network, AgreementObjective(task, network, source, exclude_self=True)).train()

    embeddings_key = task.features.get_embeddings_entry(source.corpus_texts).name
    method_key = ("ce-knn", METHODS["ce-knn"].version, embeddings_key, settings.model_dump())
    load_or_train_source_model(task.session, task.settings.source_stage, network, source, method_key, train_on_source)

    network.encoder.freeze(task.settings.train.freeze)
    validation_pairs = network.tokenize_pairs(
        task.validation.texts, task.neighbors(task.validation, source, settings.k)
    )
    objective = AgreementObjective(task, network, task.train, exclude_self=False)
    task.session.fit(network, objective, partial(network.infer, validation_pairs))
    return network


class AgreementBatch(NamedTuple):
    layout: Any
    labels: Any
    class_weights: Any
    agreement_labels: Any
    # The batch's fraction of each mean over the step, so that the batches of a step sum to those means.
    class_fraction: float
    agreement_fraction: float


class AgreementObjective(Objective):
    """The agreement and class losses of `ce_knn.queries` queries per step, in batches that fit in memory."""

    def __init__(self, task: Task, network: CrossEncoder, queries: LabeledSubset, exclude_self: bool) -> None:
        """With `exclude_self`, no copy of a query's own text is among its neighbors."""
        self._settings = task.settings.ce_knn
        self._network = network
        self._source = task.matching_source
        self._source_texts = np.array(self._source.texts, dtype=object)
        self._queries = task.features.select_trainable_rows(queries)
        self._query_embeddings = task.vectors(self._queries)
        self._class_weights = task.weights(self._queries)
        self._max_copy_count = max(Counter(self._source.texts).values()) if exclude_self else 0
        if self._settings.k + self._max_copy_count > len(self._source):
            corpus_name = self._source.corpus_texts.corpus_name
            raise UnsupportedRunError(
                f"{corpus_name} has too few distinct rows for ce_knn.k = {self._settings.k}. Lower it."
            )
        self._batches = Batches((len(self._queries),), self._settings.queries, task.seed)
        self.steps_per_epoch = self._batches.per_epoch

    @override
    def prepare_batches(self, step: int) -> Iterator[PreparedBatch]:
        (indices,) = self._batches[step]
        texts = [self._queries.texts[index] for index in indices]
        labels = self._queries.labels[indices]
        neighbor_indices = self._find_neighbors(indices, texts)
        row_weights = np.ones(len(indices)) if self._class_weights is None else self._class_weights[labels]
        queries_per_batch = max(1, MAX_PAIRS_PER_BATCH // self._settings.k)
        for start in range(0, len(indices), queries_per_batch):
            chunk = slice(start, start + queries_per_batch)
            tokens = self._network.tokenize_pairs(texts[chunk], neighbor_indices[chunk])
            has_same_label = self._source.labels[neighbor_indices[chunk]] == labels[chunk, None]
            batch = AgreementBatch(
                layout=self._network.encoder.build_layout(tokens),
                labels=labels[chunk],
                class_weights=self._class_weights,
                agreement_labels=has_same_label.astype(np.int64).ravel(),
                class_fraction=float(row_weights[chunk].sum() / row_weights.sum()),
                agreement_fraction=len(labels[chunk]) / len(labels),
            )
            yield PreparedBatch(batch)

    @override
    def compute_loss(self, network: CrossEncoder, batch: AgreementBatch) -> dict[str, Tensor]:
        class_logits, agreement_logits = network(network.encoder(batch.layout))
        agreement_loss = batch.agreement_fraction * compute_classification_loss(
            agreement_logits, batch.agreement_labels
        )
        class_loss = batch.class_fraction * compute_classification_loss(class_logits, batch.labels, batch.class_weights)
        loss = self._settings.agreement * agreement_loss + (1 - self._settings.agreement) * class_loss
        return {"loss": loss, "agreement_loss": agreement_loss, "class_loss": class_loss}

    def _find_neighbors(self, indices: np.ndarray, texts: list[str]) -> np.ndarray:
        k = self._settings.k
        reference_embeddings = self._network.references.embeddings
        neighbor_indices, _ = find_nearest_neighbors(
            self._query_embeddings[indices], reference_embeddings, k + self._max_copy_count
        )
        if not self._max_copy_count:
            return neighbor_indices
        rows = zip(neighbor_indices, texts, strict=True)
        return np.stack([row[self._source_texts[row] != text][:k] for row, text in rows])
