"""Objectives: what a method minimizes, split into the host's part and the device's part of a step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, override

import numpy as np
from torch import Tensor

from otnn.training.batches import Batches
from otnn.training.losses import compute_classification_loss

type LossTerms = dict[str, Any]
"""`loss`, the tensor to minimize, and any other scalar tensors or numbers to record."""
type LossGenerator = Callable[[int], Iterable[LossTerms]]


class PreparedBatch(NamedTuple):
    inputs: Any
    """Nested tuples of arrays. `compute_loss` receives the same structure with tensors on the device."""
    statistics: Mapping[str, float] = MappingProxyType({})
    """Numbers from the host to record with the step."""


class Objective(ABC):
    steps_per_epoch: int
    is_static: bool = False
    """Whether each step is one batch with shapes from a few buckets, so that it can be replayed as a CUDA graph."""

    @abstractmethod
    def prepare_batches(self, step: int) -> Iterable[PreparedBatch]:
        """Do the host's work: sampling, Sinkhorn and layout. The gradients of several batches accumulate."""

    @abstractmethod
    def compute_loss(self, network: Any, batch: Any) -> LossTerms:
        """Compute the loss terms from tensors alone. A static objective must not read a tensor's value here."""


class GeneratorObjective(Objective):
    """Adapts the short form, a generator that runs the forward pass itself. It always runs eagerly."""

    def __init__(self, generate_losses: LossGenerator, steps_per_epoch: int) -> None:
        self._generate_losses = generate_losses
        self.steps_per_epoch = steps_per_epoch

    @override
    def prepare_batches(self, step: int) -> Iterator[PreparedBatch]:
        return map(PreparedBatch, self._generate_losses(step))

    @override
    def compute_loss(self, network: Any, batch: LossTerms) -> LossTerms:
        return batch


class SupervisedBatch(NamedTuple):
    inputs: Any
    labels: Any
    class_weights: Any


class SupervisedObjective(Objective):
    """Cross-entropy on shuffled batches of labeled rows."""

    def __init__(
        self,
        network: Any,
        features: Any,
        labels: np.ndarray,
        class_weights: np.ndarray | None,
        batches: Batches,
        allow_static: bool,
    ) -> None:
        """`features`, indexed by a batch's rows, is the argument of `network.prepare_inputs`."""
        self._prepare_inputs = network.prepare_inputs
        self._features = features
        self._labels = labels
        self._class_weights = class_weights
        self._batches = batches
        self.steps_per_epoch = batches.per_epoch
        self.is_static = allow_static and network.supports_static_shapes

    @override
    def prepare_batches(self, step: int) -> Iterator[PreparedBatch]:
        (indices,) = self._batches[step]
        inputs = self._prepare_inputs(self._features[indices], self.is_static)
        yield PreparedBatch(SupervisedBatch(inputs, self._labels[indices], self._class_weights))

    @override
    def compute_loss(self, network: Any, batch: SupervisedBatch) -> dict[str, Tensor]:
        return {"loss": compute_classification_loss(network(batch.inputs), batch.labels, batch.class_weights)}
