"""Dropout without one random draw per element, which would take a third of a CPU training step."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

WINDOW_SIZE = 1 << 21
OFFSET_COUNT = 1 << 21


def apply_dropout(inputs: Tensor, rate: float) -> Tensor:
    """Multiply by windows of a fixed pool of random masks. Only their offsets are drawn, from torch's generator."""
    if not rate:
        return inputs
    mask_pool = _create_mask_pool(rate, inputs.dtype)
    element_count = inputs.numel()
    offsets = torch.randint(OFFSET_COUNT, (math.ceil(element_count / WINDOW_SIZE),)).tolist()
    windows = [
        mask_pool[offset : offset + min(WINDOW_SIZE, element_count - index * WINDOW_SIZE)]
        for index, offset in enumerate(offsets)
    ]
    mask = windows[0] if len(windows) == 1 else torch.cat(windows)
    return inputs * mask.view(inputs.shape)


@cache
def _create_mask_pool(rate: float, dtype: torch.dtype) -> Tensor:
    """The keep probability follows the scale as `dtype` rounds it, so that a mask's mean stays 1."""
    scale = torch.tensor(1 / (1 - rate), dtype=dtype)
    is_kept = np.random.default_rng(0).random(OFFSET_COUNT + WINDOW_SIZE, np.float32) < 1 / scale.item()
    return torch.from_numpy(is_kept) * scale
