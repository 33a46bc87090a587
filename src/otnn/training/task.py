"""The facade that a method's `fit` receives."""

from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from otnn.corpora.folds import Fold
from otnn.corpora.transfer_data import TransferData
from otnn.encoder.encoder import Encoder
from otnn.encoder.tokens import Tokens
from otnn.settings.schema import Settings
from otnn.training.context import ExecutionContext
from otnn.training.data import TrainingData
from otnn.training.features import FeatureStore
from otnn.training.objectives import GeneratorObjective, LossGenerator
from otnn.training.session import TrainingSession, ValidationCallback
from otnn.training.subsets import LabeledSubset


class Task:
    """Short names for what most methods need from `data`, `features` and `session`. It holds no test row."""

    def __init__(
        self,
        settings: Settings,
        seed: int,
        data: TransferData,
        context: ExecutionContext,
        checkpoint_directory: Path,
        on_validation: ValidationCallback | None = None,
    ) -> None:
        self.settings = settings
        self.seed = seed
        self.data = TrainingData(data, settings.cleaning, context.cache)
        self.features = FeatureStore(settings, context)
        self.session = TrainingSession(
            settings.train, seed, self.data, self.features, context, checkpoint_directory, on_validation
        )

    def create_fold(self, fold: Fold, title: str) -> "Task":
        """Return an untrained task with the training and validation rows of `fold`. `title` is shown in progress."""
        task = copy(self)
        task.data = self.data.select_fold(fold)
        task.features = self.features.copy_with_new_encoder()
        session = self.session
        task.session = TrainingSession(
            session.settings,
            self.seed,
            task.data,
            task.features,
            session.context,
            session.checkpoint_directory,
            fold_title=title,
        )
        return task

    @property
    def train(self) -> LabeledSubset:
        return self.data.train

    @property
    def validation(self) -> LabeledSubset:
        return self.data.validation

    @property
    def labelled(self) -> LabeledSubset:
        return self.data.labeled

    @property
    def source(self) -> LabeledSubset:
        return self.data.source

    @property
    def sources(self) -> list[LabeledSubset]:
        return self.data.sources

    @property
    def matching_source(self) -> LabeledSubset:
        return self.data.matching_source

    @property
    def encoder(self) -> Encoder:
        return self.features.encoder

    @property
    def notes(self) -> dict[str, float]:
        return self.session.notes

    @notes.setter
    def notes(self, notes: dict[str, float]) -> None:
        self.session.notes = notes

    def tokens(self, rows: LabeledSubset) -> Tokens:
        return self.features.get_tokens(rows)

    def vectors(self, rows: LabeledSubset) -> np.ndarray:
        return self.features.get_embeddings(rows)

    def neighbors(self, rows: LabeledSubset, among: LabeledSubset, k: int) -> np.ndarray:
        return self.features.get_neighbors(rows, among, k)

    def weights(self, rows: LabeledSubset) -> np.ndarray | None:
        return self.session.compute_class_weights(rows)

    def fit(
        self,
        network: nn.Module,
        losses: LossGenerator,
        per_epoch: int,
        validation_logits: Callable[[], Tensor],
        **options: Any,
    ) -> None:
        """Train eagerly on the terms that `losses(step)` yields. `options` are those of `TrainingSession.fit`."""
        self.session.fit(network, GeneratorObjective(losses, per_epoch), validation_logits, **options)
