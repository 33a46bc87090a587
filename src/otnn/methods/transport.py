"""OT^NN (Bose et al. 2022), its variants, and the baselines that also pair a source batch with a target batch."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, override

import numpy as np
from torch import Tensor

from otnn.core.transport import compute_transport_cost, select_rows_by_mass, transport_plan
from otnn.methods.fine_tune import fine_tune_network
from otnn.model.classifier import Classifier
from otnn.training.batches import Batches
from otnn.training.losses import compute_classification_loss, compute_transport_terms
from otnn.training.objectives import Objective, PreparedBatch
from otnn.training.subsets import LabeledSubset
from otnn.training.task import Task


def fit(task: Task, **options: Any) -> Classifier:
    task.data.require_matching_source()
    network = Classifier(task.encoder, task.train.classes)
    fine_tune_network(task, network, TransportObjective(task, network, task.train, **options))
    return network


class TransportBatch(NamedTuple):
    layout: Any
    """The source texts, then the target texts."""
    source_labels: Any
    target_labels: Any
    source_class_weights: Any
    target_class_weights: Any
    plan: Any


class TransportObjective(Objective):
    """Equation 6 on paired batches.

    Args:
        task: Supplies the source, the features and the `ot` settings.
        network: The classifier to train.
        target: The target's rows.
        preselect: Sample source rows only from among the target's neighbors.
        transport: "neighbors" for OT^NN's plan, "all" for a plan without the neighborhood mask, None for no plan.
        source_loss: Add the source's cross-entropy.
    """

    def __init__(
        self,
        task: Task,
        network: Classifier,
        target: LabeledSubset,
        *,
        preselect: bool,
        transport: Literal["neighbors", "all"] | None,
        source_loss: bool,
    ) -> None:
        self._settings = task.settings.ot
        self._network = network
        self._transport = transport
        self._has_source_loss = source_loss
        self._source = source = task.features.select_trainable_rows(task.matching_source)
        self._target = target = task.features.select_trainable_rows(target)
        self._source_tokens, self._target_tokens = task.tokens(source), task.tokens(target)
        self._class_weights = task.weights(source), task.weights(target)
        if transport:
            self._source_embeddings = task.features.get_corpus_embeddings(source.corpus_texts)
            self._target_embeddings = task.vectors(target)
        if preselect or transport == "neighbors":
            self._neighbors = task.neighbors(target, source, self._settings.k)
        self._source_pool = np.unique(self._neighbors) if preselect else np.arange(len(source))
        self._batches = Batches((len(self._source_pool), len(target)), task.settings.train.batch_size, task.seed)
        self.steps_per_epoch = self._batches.per_epoch
        self.is_static = task.settings.train.cuda_graphs and network.supports_static_shapes

    @override
    def prepare_batches(self, step: int) -> Iterator[PreparedBatch]:
        pool_indices, target_indices = self._batches[step]
        source_indices = self._source_pool[pool_indices]
        source_tokens = self._source_tokens[source_indices]
        plan, statistics = None, {}
        if self._transport:
            plan = self._solve_plan(source_indices, target_indices)
            all_rows = np.arange(len(plan))
            kept_rows = all_rows if self._has_source_loss else select_rows_by_mass(plan, self._settings.skip_mass)
            skipped_rows = np.delete(all_rows, kept_rows)
            statistics = {
                "plan_mass": plan.sum(),
                "skipped_mass": plan[skipped_rows].sum(),
                "source_rows": len(kept_rows),
            }
            if self.is_static:  # A skipped row keeps its index, with no tokens and no mass.
                source_tokens = source_tokens.keep_only(kept_rows)
                plan[skipped_rows] = 0
            else:
                source_tokens, source_indices, plan = (
                    source_tokens[kept_rows],
                    source_indices[kept_rows],
                    plan[kept_rows],
                )
        batch = TransportBatch(
            self._network.prepare_inputs(source_tokens + self._target_tokens[target_indices], self.is_static),
            self._source.labels[source_indices],
            self._target.labels[target_indices],
            *self._class_weights,
            None if plan is None else plan.astype(np.float32),
        )
        yield PreparedBatch(batch, statistics)

    @override
    def compute_loss(self, network: Classifier, batch: TransportBatch) -> dict[str, Tensor]:
        settings = self._settings
        row_counts = [len(batch.source_labels), len(batch.target_labels)]
        vectors = network.encoder(batch.layout)
        source_logits, target_logits = network.head(vectors).split(row_counts)

        terms = {
            "target_loss": compute_classification_loss(target_logits, batch.target_labels, batch.target_class_weights)
        }
        loss = settings.theta_t * terms["target_loss"]
        if self._has_source_loss:
            terms["source_loss"] = compute_classification_loss(
                source_logits, batch.source_labels, batch.source_class_weights
            )
            loss = loss + settings.theta_s * terms["source_loss"]
        if self._transport:
            source_vectors, target_vectors = vectors.split(row_counts)
            distance_term, label_term = compute_transport_terms(
                batch.plan, source_vectors, target_vectors, source_logits, batch.target_labels
            )
            terms["distance_loss"] = distance_term * (0 if settings.without == "distance" else settings.alpha)
            terms["label_loss"] = label_term * (0 if settings.without == "label" else settings.beta)
            loss = loss + terms["distance_loss"] + terms["label_loss"]
        return {"loss": loss, **terms}

    def _solve_plan(self, source_indices: np.ndarray, target_indices: np.ndarray) -> np.ndarray:
        """Equation 5. It does not depend on the network, so it is solved before the forward pass."""
        settings = self._settings
        is_neighbor = None
        if self._transport == "neighbors":
            is_neighbor = (source_indices[:, None, None] == self._neighbors[target_indices]).any(axis=2)
        has_same_label = self._source.labels[source_indices, None] == self._target.labels[target_indices]
        cost = compute_transport_cost(
            np.asarray(self._source_embeddings[self._source.indices[source_indices]]),
            self._target_embeddings[target_indices],
            has_same_label,
            is_neighbor,
            settings.alpha,
            settings.beta,
        )
        return transport_plan(cost, settings.epsilon, settings.lam)
