"""The mean of the folds' networks, with logits on the scale that the out-of-fold calibration assumes."""

from typing import Any

import numpy as np
import torch
from torch import nn

from otnn.training.averaging import average_state_dicts, clone_state_dict
from otnn.training.subsets import LabeledSubset

_MAX_REFERENCE_ROWS = 200


class FoldAverage:
    """Accumulates the weights of each fold's network, and its logits for a sample of the labeled rows.

    The folds' updates partly cancel in their mean, which shrinks and shifts its logits. With rare positives, the folds'
    threshold would then flag several times as many texts.
    """

    def __init__(self, network: Any, head: nn.Linear, labeled: LabeledSubset) -> None:
        """`network` is the first fold's, and `head` is its output layer."""
        self._network = network
        self._head = head
        self._texts = labeled[np.random.default_rng(0).permutation(len(labeled))[:_MAX_REFERENCE_ROWS]].texts
        self._mean_state = clone_state_dict(network)
        self._fold_logits = [self._compute_centered_logits(network)]

    def add_fold(self, network: Any) -> None:
        self._mean_state = average_state_dicts([(self._mean_state, len(self._fold_logits)), (network.state_dict(), 1)])
        self._fold_logits.append(self._compute_centered_logits(network))

    @torch.no_grad()
    def load_mean(self) -> None:
        """Give the first network the mean weights, with a head that restores the mean and spread of the logits."""
        self._network.load_state_dict(self._mean_state)
        expected_logits, logits = np.concatenate(self._fold_logits), self._compute_centered_logits(self._network)
        variance = logits.var(axis=0).sum()
        scale = float(np.sqrt(expected_logits.var(axis=0).sum() / variance)) if variance else 1.0
        shift = expected_logits.mean(axis=0) - scale * logits.mean(axis=0)
        self._head.weight.mul_(scale)
        self._head.bias.mul_(scale).add_(torch.from_numpy(shift).to(self._head.bias))

    def _compute_centered_logits(self, network: Any) -> np.ndarray:
        logits = network.score(self._texts).logits.astype(np.float64)
        return logits - logits.mean(axis=1, keepdims=True)
