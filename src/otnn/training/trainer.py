"""The training loop of every neural method."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from torch import nn

from otnn.encoder.device import DeviceConfig
from otnn.encoder.encoder import Encoder
from otnn.errors import DivergedError
from otnn.progress import ProgressCallback, ignore_progress
from otnn.settings.schema import TrainSettings
from otnn.training.averaging import StateDict, clone_state_dict
from otnn.training.checkpoints import Checkpointer
from otnn.training.eager_runner import EagerStepRunner
from otnn.training.graph_runner import CudaGraphStepRunner
from otnn.training.objectives import LossTerms, Objective
from otnn.training.optimizer import ParameterUpdater

type Validator = Callable[[int], tuple[float, float]]
"""Maps a step number to the validation selection score, which is maximized, and the loss, which breaks ties."""

_VALIDATIONS_PER_STEP_BUDGET = 10


@dataclass(frozen=True)
class TrainerConfig:
    title: str
    settings: TrainSettings
    seed: int
    device_config: DeviceConfig
    checkpoint_path: Path
    checkpoint_seconds: float = math.inf
    progress: ProgressCallback = ignore_progress
    keep_last: bool = False
    """Record validation scores, but keep the last state and not the best."""


@dataclass
class TrainingHistory:
    step_count: int = 0
    steps_per_epoch: int = 1
    best_step: int = 0
    seconds: float = 0.0
    rows: list[dict[str, float]] = field(default_factory=list)
    """One per step: the loss terms, and the validation scores at validation steps."""

    def extend(self, other: "TrainingHistory") -> None:
        """Append the steps of a later fit."""
        self.rows += [row | {"step": self.step_count + row["step"]} for row in other.rows]
        self.step_count += other.step_count
        self.seconds += other.seconds


class Trainer:
    """Runs one optimization: the schedule, validation, selection of the best state, and checkpoints."""

    def __init__(
        self,
        config: TrainerConfig,
        network: nn.Module,
        objective: Objective,
        validate: Validator | None = None,
        learning_rates: dict[str, float] | None = None,
    ) -> None:
        """`learning_rates` overrides the learning rate of parameters whose names start with one of its keys."""
        self._config = config
        self._network = network
        self._objective = objective
        self._validate = validate
        self._updater = ParameterUpdater(network, config.settings, config.device_config, learning_rates or {})
        self._history = TrainingHistory(steps_per_epoch=objective.steps_per_epoch)
        self._pending_terms: list[LossTerms] = []
        self._best_score: tuple[float, float] | None = None
        self._best_state: StateDict | None = None

    def train(self) -> TrainingHistory:
        """Train the network, and leave it in evaluation mode with its best state, or its last without validation."""
        config, updater = self._config, self._updater
        checkpointer = Checkpointer(
            config.checkpoint_path, config.checkpoint_seconds, self._network, updater.optimizer, updater.scaler
        )
        self._restore_checkpoint(checkpointer)
        history = self._history
        total_steps, validation_interval = compute_schedule(config.settings, self._objective.steps_per_epoch)
        start_time = time.perf_counter() - history.seconds

        self._network.train()
        with closing(self._create_step_runner()) as runner:
            for step in range(history.step_count, total_steps):
                step_seed = int(np.random.SeedSequence([config.seed, step]).generate_state(1)[0])
                multiplier = compute_lr_multiplier(step, total_steps, config.settings)
                learning_rates = [peak * multiplier for peak in updater.peak_learning_rates]
                self._pending_terms.append(runner.run_step(step, step_seed, learning_rates))
                history.step_count = step + 1
                config.progress(config.title, history.step_count, total_steps)

                is_last_step = history.step_count == total_steps
                if is_last_step or history.step_count % validation_interval == 0:
                    self._flush_loss_history()
                    self._run_validation()
                history.seconds = time.perf_counter() - start_time
                if not is_last_step and checkpointer.is_due():
                    self._save_checkpoint(checkpointer)

        if self._best_state is not None:
            self._network.load_state_dict(self._best_state)
        self._switch_to_inference()
        return history

    def _create_step_runner(self) -> EagerStepRunner | CudaGraphStepRunner:
        device = self._config.device_config.device
        uses_graphs = self._objective.is_static and device.type == "cuda"
        runner_class = CudaGraphStepRunner if uses_graphs else EagerStepRunner
        return runner_class(self._network, self._objective, self._updater, device)

    def _switch_to_inference(self) -> None:
        self._network.eval()
        for module in self._network.modules():
            if isinstance(module, Encoder):
                module.invalidate_inference_weights()

    def _run_validation(self) -> None:
        if self._validate is None:
            return
        history = self._history
        self._switch_to_inference()
        selection_score, loss = self._validate(history.step_count)
        self._network.train()
        history.rows[-1] |= {"validation_merit": selection_score, "validation_loss": loss}
        if self._config.keep_last:
            history.best_step = history.step_count
        elif self._best_score is None or (selection_score, -loss) > self._best_score:
            history.best_step = history.step_count
            self._best_score = selection_score, -loss
            self._best_state = clone_state_dict(self._network)

    def _flush_loss_history(self) -> None:
        """Move the pending terms into the history. This synchronizes with the device, so no ordinary step does it."""
        for terms in self._pending_terms:
            step_number = len(self._history.rows) + 1
            row = {name: float(value) for name, value in terms.items()}
            if not math.isfinite(row["loss"]):
                learning_rate = self._config.settings.learning_rate
                raise DivergedError(
                    f"The loss diverged at step {step_number}. Lower the learning rate ({learning_rate})."
                )
            self._history.rows.append({"step": step_number, **row})
        self._pending_terms.clear()

    def _save_checkpoint(self, checkpointer: Checkpointer) -> None:
        self._flush_loss_history()
        checkpointer.save(
            {"history": vars(self._history), "best_score": self._best_score, "best_state": self._best_state}
        )

    def _restore_checkpoint(self, checkpointer: Checkpointer) -> None:
        if state := checkpointer.restore():
            self._history = TrainingHistory(**state["history"])
            self._best_score = state["best_score"]
            self._best_state = state["best_state"]


def compute_schedule(settings: TrainSettings, steps_per_epoch: int) -> tuple[int, int]:
    """Return the total number of steps, and the interval between validations: an epoch, or less under `max_steps`."""
    unlimited_steps = settings.epochs * steps_per_epoch
    if isinstance(settings.max_steps, int) and settings.max_steps < unlimited_steps:
        interval = math.ceil(settings.max_steps / _VALIDATIONS_PER_STEP_BUDGET)
        return settings.max_steps, min(steps_per_epoch, interval)
    return unlimited_steps, steps_per_epoch


def compute_lr_multiplier(step: int, total_steps: int, settings: TrainSettings) -> float:
    """Return the fraction of the peak learning rate at `step`: linear warm-up, then constant or linear decay."""
    warmup_steps = round(settings.warmup * total_steps)
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    return (total_steps - step) / (total_steps - warmup_steps) if settings.decay else 1.0
