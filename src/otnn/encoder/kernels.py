"""The linear layers' matrix multiplications, in their portable form."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from otnn.encoder.families import LinearGroup


class Kernel(Protocol):
    def __call__(self, inputs: Tensor, gelu: str | None = None) -> Tensor:
        """Return `inputs @ weight.T + bias`, followed by a GELU if `gelu` names its approximation."""


type KernelLookup = Callable[[LinearGroup], Kernel]


class LinearKernel:
    """A differentiable kernel in the precision of `weight`."""

    def __init__(self, weight: Tensor, bias: Tensor, linear: Callable[..., Tensor] = functional.linear) -> None:
        self._weight = weight
        self._bias = bias
        self._linear = linear

    def __call__(self, inputs: Tensor, gelu: str | None = None) -> Tensor:
        return apply_gelu(self._linear(inputs.to(self._weight.dtype), self._weight, self._bias), gelu)


def apply_gelu(inputs: Tensor, approximation: str | None) -> Tensor:
    return functional.gelu(inputs, approximate=approximation) if approximation else inputs


def fuse_parameters(group: LinearGroup, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return the weight and the bias of `group` as one layer, in `dtype`."""
    weights = [linear.weight.to(dtype) for linear in group]
    biases = [linear.bias.to(dtype) for linear in group]
    return (torch.cat(weights), torch.cat(biases)) if len(group) > 1 else (weights[0], biases[0])
