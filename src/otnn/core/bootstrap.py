"""Seeded bootstrap resampling and percentile intervals."""

from collections.abc import Callable

import numpy as np

RESAMPLE_COUNT = 2000


def bootstrap_statistic(
    statistic: Callable[[np.ndarray], float | np.ndarray], row_count: int, resample_count: int = RESAMPLE_COUNT
) -> np.ndarray:
    """Evaluate `statistic` on seeded resamples of the row indices. For a paired test, let it return a difference."""
    generator = np.random.default_rng(0)
    return np.array([statistic(generator.integers(row_count, size=row_count)) for _ in range(resample_count)])


def compute_percentile_interval(samples: np.ndarray, level: float) -> tuple[float, float]:
    """Return the central interval that contains the fraction `level` of `samples`, ignoring NaN."""
    low, high = np.nanquantile(samples, [(1 - level) / 2, (1 + level) / 2])
    return float(low), float(high)
