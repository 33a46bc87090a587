"""scikit-learn's linear models, and their coefficients as plain arrays, which need no pickle."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression


def fit_logistic_regression(
    features: np.ndarray, labels: np.ndarray, *, inverse_regularization: float, is_balanced: bool
) -> LogisticRegression:
    class_weight = "balanced" if is_balanced else None
    model = LogisticRegression(alpha=1 / inverse_regularization, class_weight=class_weight, max_iter=1000)
    return model.fit(features, labels)


def extract_coefficients(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return weights (classes, features) and biases (classes,). A binary model's class 0 gets zeros."""
    weights, biases = model.coef_, model.intercept_
    if len(weights) == 1:
        return np.vstack([np.zeros_like(weights), weights]), np.concatenate([np.zeros(1), biases])
    return weights, biases
