"""The initial head of `auto`: a logistic regression on the encoder's vectors."""

import numpy as np
import torch

from otnn.core.logistic import fit_logistic_with_prior
from otnn.methods.linear import extract_coefficients, fit_logistic_regression
from otnn.model.classifier import Classifier
from otnn.training.subsets import LabeledSubset
from otnn.training.task import Task

_INVERSE_REGULARIZATION = 1.6  # For vectors of unit total variance.
_HEAD_SCALE = 0.3  # At full scale the head already fits the rows, which leaves the encoder little to learn.
_MAX_ROWS_PER_CLASS = 1000
_PRIOR_MEAN_SCALE = 0.5
_PRIOR_HEAD_DEVIATION = 0.3


def initialize_head(task: Task, network: Classifier, subset: LabeledSubset, base_heads: np.ndarray | None) -> None:
    """Set the head to a scaled logistic regression on `subset`.

    `base_heads` has the base model's head weights, `overall` first. They are the prior of a binary target that has a
    harmful class.
    """
    order = np.random.default_rng(task.seed).permutation(len(subset))
    shuffled_labels = subset.labels[order]
    sample = np.concatenate([order[shuffled_labels == label][:_MAX_ROWS_PER_CLASS] for label in range(subset.classes)])
    vectors = network.encoder.embed(task.tokens(subset)[sample]).cpu().numpy()
    labels, is_balanced = subset.labels[sample], task.settings.train.class_weights
    prior_variance = _INVERSE_REGULARIZATION / max(float(vectors.var(axis=0).sum()), 1e-9)

    schema = task.data.labels
    if base_heads is not None and schema.target_type.has_threshold and schema.harmful:
        row_weights = len(labels) / (2 * np.bincount(labels)[labels]) if is_balanced else np.ones(len(labels))
        weight, bias = fit_logistic_with_prior(
            vectors,
            labels,
            row_weights,
            prior_weight=_PRIOR_MEAN_SCALE * base_heads[0],
            prior_deviation=np.sqrt(prior_variance),
            prior_directions=_PRIOR_HEAD_DEVIATION * base_heads,
        )
        coefficients = np.stack([np.zeros_like(weight), weight]), np.array([0, bias])
    else:
        probe = fit_logistic_regression(vectors, labels, inverse_regularization=prior_variance, is_balanced=is_balanced)
        coefficients = extract_coefficients(probe)
    for parameter, values in zip((network.head.weight, network.head.bias), coefficients, strict=True):
        parameter.data.copy_(torch.from_numpy(_HEAD_SCALE * (values - values.mean(axis=0))))
