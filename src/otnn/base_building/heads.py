"""Fitting the heads again, on the encoder that is shipped and on rows that it was not trained on."""

import numpy as np

from otnn.core.logistic import fit_logistic_with_prior

_PRIOR_DEVIATION = 1.0  # For vectors of unit total variance.


def refit_heads(vectors: np.ndarray, labels: np.ndarray, trained_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return weights of shape (heads, width) and biases, which are calibrated for these rows.

    Args:
        vectors: Shape (rows, width).
        labels: Shape (rows, heads); NaN is unknown.
        trained_weights: The heads that were trained with the encoder. They center the prior.
    """
    deviation = _PRIOR_DEVIATION / np.sqrt(vectors.var(axis=0).sum())
    heads = []
    for head_labels, trained_weight in zip(labels.T, trained_weights, strict=True):
        is_known = ~np.isnan(head_labels)
        heads.append(
            fit_logistic_with_prior(
                vectors[is_known],
                head_labels[is_known],
                np.ones(is_known.sum()),
                trained_weight,
                deviation,
                trained_weights,
            )
        )
    weights, biases = zip(*heads, strict=True)
    return np.array(weights, np.float32), np.array(biases, np.float32)
