"""The parts of the fine-tuning benchmark that its CPU and GPU versions share."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.workload import BATCH_SIZE
from otnn.encoder.device import DeviceConfig
from otnn.encoder.tokens import Tokens
from otnn.model.classifier import Classifier
from otnn.training.objectives import SupervisedObjective


@dataclass(frozen=True)
class SequentialBatches:
    """Replaces `Batches` with consecutive rows, which are the references' batches."""

    per_epoch: int

    def __getitem__(self, step: int) -> list[np.ndarray]:
        return [step % self.per_epoch * BATCH_SIZE + np.arange(BATCH_SIZE)]


def create_sequential_objective(network: Classifier, tokens: Tokens, allow_static: bool) -> SupervisedObjective:
    """Return cross-entropy on consecutive batches of `tokens`, with alternating labels."""
    labels = np.arange(len(tokens)) % 2
    return SupervisedObjective(
        network, tokens, labels, None, SequentialBatches(len(tokens) // BATCH_SIZE), allow_static
    )


def create_ceiling_operands(config: Any, token_count: int, device_config: DeviceConfig) -> list[tuple[Tensor, Tensor]]:
    """Return the operands of one transformer layer's matrix multiplications: three for each linear layer."""
    width, intermediate_width = config.hidden_size, config.intermediate_size
    layer_shapes = [(width, 3 * width), (width, width), (width, intermediate_width), (intermediate_width, width)]
    create_matrix = partial(torch.randn, device=device_config.device, dtype=device_config.dtype)
    operands = []
    for input_width, output_width in layer_shapes:
        inputs = create_matrix(token_count, input_width)
        weight = create_matrix(output_width, input_width)
        gradient = create_matrix(token_count, output_width)
        operands += [(inputs, weight.T), (gradient, weight), (gradient.T, inputs)]
    return operands
