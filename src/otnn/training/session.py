"""The training calls of one run: their configuration, validation, and combined history."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from otnn.core.arrays import softmax
from otnn.core.metrics import compute_log_loss, compute_selection_score
from otnn.errors import DivergedError
from otnn.settings.schema import TrainSettings
from otnn.storage.hashing import hash_values
from otnn.training.batches import Batches
from otnn.training.context import ExecutionContext
from otnn.training.data import TrainingData
from otnn.training.features import FeatureStore
from otnn.training.objectives import Objective, SupervisedObjective
from otnn.training.subsets import LabeledSubset
from otnn.training.trainer import Trainer, TrainerConfig, TrainingHistory

type ValidationCallback = Callable[[int, np.ndarray], None]
"""Receives the step number and the validation probabilities. It may raise to stop the run."""

# `train.max_steps: auto` is the larger of these two.
_AUTO_MIN_STEPS = 130
_AUTO_MIN_EPOCHS = 3


@dataclass
class TrainingSession:
    settings: TrainSettings
    seed: int
    data: TrainingData
    features: FeatureStore
    context: ExecutionContext
    checkpoint_directory: Path
    on_validation: ValidationCallback | None = None
    fold_title: str = ""
    """Names the fold if it is not the holdout split."""
    history: TrainingHistory = field(default_factory=TrainingHistory)
    notes: dict[str, float] = field(default_factory=dict)
    """Numbers that the method adds to the run's metrics, such as the k that it selected."""
    _config_counts: Counter[str] = field(default_factory=Counter)

    def reset_seed(self) -> None:
        """Call before creating layers, so that their initial weights do not depend on what was cached."""
        torch.manual_seed(self.seed)

    def compute_class_weights(self, subset: LabeledSubset) -> np.ndarray | None:
        """Return fp32 class weights if `train.class_weights` is set and the target type has any."""
        weights = subset.target_type.compute_class_weights(subset.labels) if self.settings.class_weights else None
        return None if weights is None else weights.astype(np.float32)

    def create_supervised_objective(self, network: Any, subset: LabeledSubset) -> SupervisedObjective:
        """Return cross-entropy on the tokens of `subset`, for a network on `features.encoder`."""
        subset = self.features.select_trainable_rows(subset)
        return SupervisedObjective(
            network,
            self.features.get_tokens(subset),
            subset.labels,
            self.compute_class_weights(subset),
            Batches((len(subset),), self.settings.batch_size, self.seed),
            allow_static=self.settings.cuda_graphs,
        )

    def create_trainer_config(
        self, title: str, checkpoint_directory: Path | None = None, **overrides: Any
    ) -> TrainerConfig:
        """Return a configuration with its own checkpoint file. `overrides` replace values of the `train` settings."""
        settings = self.settings.model_copy(update=overrides)
        if settings.max_steps == "auto":
            steps_per_epoch = math.ceil(len(self.data.train) / settings.batch_size)
            max_steps = max(_AUTO_MIN_STEPS, _AUTO_MIN_EPOCHS * steps_per_epoch)
            settings = settings.model_copy(update={"max_steps": max_steps})
        if checkpoint_directory is None:
            self._config_counts[title] += 1
            checkpoint_name = hash_values(title, self.fold_title, self._config_counts[title])
            checkpoint_path = self.checkpoint_directory / f"{checkpoint_name}.checkpoint"
        else:
            checkpoint_path = checkpoint_directory / "trainer.checkpoint"
        return TrainerConfig(
            f"{title}, {self.fold_title}" if self.fold_title else title,
            settings,
            self.seed,
            self.features.device_config,
            checkpoint_path,
            self.context.checkpoint_seconds,
            self.context.progress,
        )

    def fit(
        self,
        network: nn.Module,
        objective: Objective,
        compute_validation_logits: Callable[[], Tensor],
        learning_rates: dict[str, float] | None = None,
        keep_last: bool = False,
        **overrides: Any,
    ) -> None:
        """Train on the target, and keep the state that is best on validation by `train.select`.

        Args:
            network: The module whose parameters are optimized.
            objective: The loss to minimize.
            compute_validation_logits: Returns the network's logits for the validation rows.
            learning_rates: Learning rates by prefix of the parameter name, in place of `train.learning_rate`.
            keep_last: Keep the last state instead.
            **overrides: Replace values of the `train` settings.
        """
        labels = self.data.validation.labels
        class_weights = self.compute_class_weights(self.data.train)

        def validate(step: int) -> tuple[float, float]:
            logits = compute_validation_logits().cpu().numpy()
            if not np.isfinite(logits).all():
                learning_rate = config.settings.learning_rate
                raise DivergedError(f"The scores diverged by step {step}. Lower the learning rate ({learning_rate}).")
            probabilities = softmax(logits)
            if self.on_validation:
                self.on_validation(step, probabilities)
            selection_score = compute_selection_score(self.settings.select, labels, probabilities, class_weights)
            return selection_score, compute_log_loss(labels, probabilities, class_weights)

        config = self.create_trainer_config(f"Training on {self.data.target_name}", **overrides)
        earlier_seconds = self.history.seconds
        validator = None if keep_last and self.fold_title else validate  # It would only repeat the first fold's curve.
        self.history = Trainer(
            replace(config, keep_last=keep_last), network, objective, validator, learning_rates
        ).train()
        self.history.seconds += earlier_seconds

    def refit(self, network: nn.Module, objective: Objective, epochs: int) -> None:
        """Train after `fit`, without validation. Its steps are appended to the history."""
        config = self.create_trainer_config(f"Refitting on all of {self.data.target_name}", epochs=epochs)
        refit_history = Trainer(config, network, objective).train()
        self.history.extend(refit_history)
        self.notes["refit_steps"] = refit_history.step_count

    @contextmanager
    def measure_time(self) -> Iterator[None]:
        """Count a block that trains without `fit` as training time."""
        start_time = time.perf_counter()
        yield
        self.history.seconds += time.perf_counter() - start_time
