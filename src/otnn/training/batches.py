"""The row indices of each step: a pure function of the seed and the step, so a run can resume at any step."""

import math

import numpy as np


class Batches:
    """An epoch is one shuffled pass over the largest corpus. Smaller corpora are reshuffled and repeated to match.

    Args:
        sizes: The row count of each corpus.
        batch_size: Rows per step from each corpus.
        seed: Seeds the shuffling.
    """

    def __init__(self, sizes: tuple[int, ...], batch_size: int, seed: int) -> None:
        self._sizes = sizes
        self._batch_size = batch_size
        self._seed = seed
        self.per_epoch = math.ceil(max(sizes) / batch_size)
        self._epoch = -1
        self._orders: list[np.ndarray] = []

    def __getitem__(self, step: int) -> list[np.ndarray]:
        """Return equally many row indices for each corpus."""
        epoch, batch_index = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            generator = np.random.default_rng([self._seed, epoch])
            self._orders = [self._shuffle_indices(size, generator) for size in self._sizes]
            self._epoch = epoch
        start = batch_index * self._batch_size
        return [order[start : start + self._batch_size] for order in self._orders]

    def _shuffle_indices(self, size: int, generator: np.random.Generator) -> np.ndarray:
        epoch_length = max(self._sizes)
        permutations = [generator.permutation(size) for _ in range(math.ceil(epoch_length / size))]
        return np.concatenate(permutations)[:epoch_length]
