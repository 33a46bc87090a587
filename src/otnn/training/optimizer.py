"""The parameter update: AdamW, with gradient scaling and clipping."""

from typing import Any, override

import torch
from torch import Tensor, nn

from otnn.encoder.device import DeviceConfig
from otnn.settings.schema import TrainSettings


class _AdamW(torch.optim.AdamW):
    @override
    def zero_grad(self, set_to_none: bool = True) -> None:
        """Keep the persistent gradient buffer that the CPU backend allocates for word embeddings."""
        for group in self.param_groups:
            for parameter in group["params"]:
                keeps_buffer = not set_to_none or hasattr(parameter, "has_persistent_gradient")
                if parameter.grad is not None:
                    parameter.grad = parameter.grad.zero_() if keeps_buffer else None


class ParameterUpdater:
    """Owns the optimizer and the gradient scaler. No method synchronizes with the device."""

    def __init__(
        self, network: nn.Module, settings: TrainSettings, device_config: DeviceConfig, learning_rates: dict[str, float]
    ) -> None:
        """`learning_rates` overrides the learning rate of parameters whose names start with one of its keys."""
        groups = _group_parameters(network, settings.learning_rate, learning_rates)
        self.peak_learning_rates: list[float] = [group["lr"] for group in groups]
        self.optimizer = _AdamW(groups, weight_decay=settings.weight_decay, fused=True)
        self.scaler = torch.amp.GradScaler(device_config.device.type, enabled=device_config.dtype == torch.float16)
        self._max_gradient_norm = settings.clip

    def accumulate_gradients(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()

    def apply_gradients(self) -> None:
        if self._max_gradient_norm:
            self.scaler.unscale_(self.optimizer)
            parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
            nn.utils.clip_grad_norm_(parameters, self._max_gradient_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()


def _group_parameters(
    network: nn.Module, default_rate: float, rates_by_prefix: dict[str, float]
) -> list[dict[str, Any]]:
    parameters_by_rate: dict[float, list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            matching_rates = (rate for prefix, rate in rates_by_prefix.items() if name.startswith(prefix))
            parameters_by_rate.setdefault(next(matching_rates, default_rate), []).append(parameter)
    return [{"params": parameters, "lr": rate} for rate, parameters in parameters_by_rate.items()]
