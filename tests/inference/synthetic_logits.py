"""Binary logits with known true probabilities."""

import numpy as np


def generate_sample(seed, row_count, positive_rate, scale=1.0, shift=0.0):
    """Return logits distorted by `scale` and `shift`, their labels, and the true probabilities."""
    generator = np.random.default_rng(seed)
    labels = (generator.random(row_count) < positive_rate).astype(np.int64)
    log_odds = 2 * generator.normal(2 * labels - 1) + np.log(positive_rate / (1 - positive_rate))
    return np.stack([np.zeros(row_count), scale * log_odds + shift], axis=1), labels, 1 / (1 + np.exp(-log_odds))
