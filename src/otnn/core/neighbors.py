"""Nearest neighbors of unit vectors by cosine similarity, and neighbor voting."""

import numpy as np

_MAX_SIMILARITIES_PER_BLOCK = 16_000_000


def find_nearest_neighbors(
    queries: np.ndarray, reference_embeddings: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and cosine similarities of each query's nearest reference rows, nearest first.

    Both results have the shape (queries, min(k, reference rows)).
    """
    import torch

    k = min(k, len(reference_embeddings))
    indices = np.empty((len(queries), k), np.int64)
    similarities = np.empty((len(queries), k), np.float32)
    block_size = max(1, _MAX_SIMILARITIES_PER_BLOCK // len(reference_embeddings))
    for start in range(0, len(queries), block_size):
        block = slice(start, start + block_size)
        block_similarities = torch.as_tensor(queries[block]) @ torch.as_tensor(reference_embeddings).T
        top_similarities, top_indices = block_similarities.topk(k)
        similarities[block] = top_similarities.numpy()
        indices[block] = top_indices.numpy()
    return indices, similarities


def count_votes(labels: np.ndarray, class_count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the votes (n, class_count) of neighbors with `labels` (n, k) and optional `weights` (n, k)."""
    vote_weights = 1.0 if weights is None else weights
    class_votes = [((labels == class_index) * vote_weights).sum(axis=1) for class_index in range(class_count)]
    return np.stack(class_votes, axis=1)
