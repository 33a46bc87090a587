"""The step runner that executes each operation as Python reaches it."""

import torch
from torch import Tensor, nn

from otnn.encoder.device import to_device
from otnn.training.objectives import LossTerms, Objective
from otnn.training.optimizer import ParameterUpdater


class EagerStepRunner:
    def __init__(
        self, network: nn.Module, objective: Objective, updater: ParameterUpdater, device: torch.device
    ) -> None:
        self._network = network
        self._objective = objective
        self._updater = updater
        self._device = device

    def run_step(self, step: int, seed: int, learning_rates: list[float]) -> LossTerms:
        """Update the parameters once. Return the step's terms, detached and summed over its batches."""
        torch.manual_seed(seed)
        for group, learning_rate in zip(self._updater.optimizer.param_groups, learning_rates, strict=True):
            group["lr"] = learning_rate
        totals: LossTerms = {}
        for batch in self._objective.prepare_batches(step):
            terms = self._objective.compute_loss(self._network, to_device(batch.inputs, self._device))
            self._updater.accumulate_gradients(terms["loss"])
            for name, value in {**terms, **batch.statistics}.items():
                detached = value.detach() if isinstance(value, Tensor) else value
                totals[name] = totals[name] + detached if name in totals else detached
        self._updater.apply_gradients()
        return totals

    def close(self) -> None:
        pass
