"""Loss terms, as pure functions of tensors."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from otnn.encoder.device import copy_to_device


def on(reference: Tensor, array: np.ndarray) -> Tensor:
    """Return `array` as a tensor on the device of `reference`, without synchronizing. Floats take its dtype."""
    dtype = reference.dtype if array.dtype.kind == "f" else None
    return copy_to_device(torch.tensor(array, dtype=dtype), reference.device)


def compute_classification_loss(logits: Tensor, labels: Tensor, class_weights: Tensor | None = None) -> Tensor:
    """Return the (weighted) mean cross-entropy for class indices, or binary cross-entropy for 0/1 float labels."""
    if labels.is_floating_point():
        return binary_cross_entropy_with_logits(logits, labels)
    return cross_entropy(logits, labels, class_weights)


def compute_transport_terms(
    plan: Tensor, source_vectors: Tensor, target_vectors: Tensor, source_logits: Tensor, target_labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the two sums of Equation 6, before alpha and beta, with `plan` of shape (m, n) held fixed:

        distance = sum_ij plan_ij |g(s_i) - g(t_j)|^2
        label    = sum_ij plan_ij * -log p(y_j | s_i)

    The vectors have shapes (m, d) and (n, d); `source_logits` has shape (m, classes).
    """
    source_norms = source_vectors.square().sum(dim=1, keepdim=True)
    target_norms = target_vectors.square().sum(dim=1)
    squared_distances = source_norms + target_norms - 2 * source_vectors @ target_vectors.T
    # A one-hot product, because the backward pass of indexing by `target_labels` is nondeterministic on CUDA.
    one_hot_labels = torch.arange(source_logits.shape[1], device=plan.device)[:, None] == target_labels
    negative_log_likelihoods = -source_logits.log_softmax(dim=1) @ one_hot_labels.to(plan.dtype)
    return (plan * squared_distances).sum(), (plan * negative_log_likelihoods).sum()
