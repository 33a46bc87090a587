"""The result of a method that also selects a threshold or refits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import nn

from otnn.inference.scorer import Scorer

MAX_SMALL_CORPUS_ROWS = 2000
"""Above this many training rows, a refit or cross-validation is not worth its time."""


@dataclass(frozen=True)
class Fitted:
    scorer: Scorer
    threshold: Callable[[np.ndarray], float] | None = None
    """Maps the validation rows' calibrated scores to the threshold. None keeps the most likely class."""
    refit: Callable[[], None] | None = None
    """Trains `scorer` further, validation rows included. It runs after calibration, before the model is built."""
    head: nn.Linear | None = None
    """The output layer of `scorer`. With it, a cross-validated run averages the folds' weights in place of `refit`."""
