"""Target types: the behavior that differs between binary, multiclass and multi-label targets."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, override

import numpy as np


@dataclass(frozen=True)
class TargetType(ABC):
    class_count: int

    @abstractmethod
    def compute_class_weights(self, labels: np.ndarray) -> np.ndarray | None:
        """Return the loss weight of each class, or None if this target type is not weighted."""

    @abstractmethod
    def compute_initial_bias(self, labels: np.ndarray) -> np.ndarray | None:
        """Return the initial bias of a new linear head, or None to keep its random one."""


@dataclass(frozen=True)
class SingleLabelTarget(TargetType):
    """Each row has exactly one class; labels are class indices of shape (rows,)."""

    has_threshold: ClassVar[bool]
    """Whether the decision can be a threshold on one score."""

    @override
    def compute_class_weights(self, labels: np.ndarray) -> np.ndarray:
        return 1 / np.bincount(labels, minlength=self.class_count).clip(min=1)

    @override
    def compute_initial_bias(self, labels: np.ndarray) -> None:
        return None

    @property
    @abstractmethod
    def reported_classes(self) -> list[int]:
        """The classes over which F1 and AUROC are averaged."""

    def reduce_f1(self, class_f1: np.ndarray) -> np.ndarray:
        """Reduce per-class F1 of shape (..., class_count) to the reported F1 of shape (...)."""
        return class_f1[..., self.reported_classes].mean(axis=-1)

    @abstractmethod
    def select_scores(self, probabilities: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return the probability that is reported as each row's score."""

    @abstractmethod
    def select_constant_class(self, training_labels: np.ndarray) -> int:
        """Return the class that the `constant` baseline predicts."""


@dataclass(frozen=True)
class BinaryTarget(SingleLabelTarget):
    """Class 1 is the positive class."""

    has_threshold = True
    class_count: int = 2

    @property
    @override
    def reported_classes(self) -> list[int]:
        return [1]

    @override
    def select_scores(self, probabilities: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return probabilities[:, 1]

    @override
    def select_constant_class(self, training_labels: np.ndarray) -> int:
        return 1


@dataclass(frozen=True)
class MulticlassTarget(SingleLabelTarget):
    """Three or more mutually exclusive classes."""

    has_threshold = False

    @property
    @override
    def reported_classes(self) -> list[int]:
        return list(range(self.class_count))

    @override
    def select_scores(self, probabilities: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return probabilities[np.arange(len(predictions)), predictions]

    @override
    def select_constant_class(self, training_labels: np.ndarray) -> int:
        return int(np.bincount(training_labels).argmax())


@dataclass(frozen=True)
class MultiLabelTarget(TargetType):
    """Independent labels, as 0/1 floats of shape (rows, class_count). Only a source stage trains on these."""

    @override
    def compute_class_weights(self, labels: np.ndarray) -> None:
        return None

    @override
    def compute_initial_bias(self, labels: np.ndarray) -> np.ndarray:
        """Start at each label's base rate, so that the first steps do not distort the encoder to learn it."""
        base_rates = labels.mean(axis=0).clip(1e-4, 1 - 1e-4)
        return np.log(base_rates / (1 - base_rates))


def get_target_type(class_count: int) -> SingleLabelTarget:
    """Return the target type of `class_count` mutually exclusive classes."""
    return BinaryTarget() if class_count == 2 else MulticlassTarget(class_count)
