"""Calibration of logits into probabilities, fitted on validation rows."""

from dataclasses import dataclass

import numpy as np

from otnn.core.arrays import softmax
from otnn.core.targets import get_target_type

_PRIOR_STANDARD_DEVIATIONS = np.array([1.5, 3.0])  # Of log(slope) and of bias; the prior is centered on the identity.
_PARAMETER_BOUNDS = [(-4, 6), (-10, 10)]


@dataclass(frozen=True)
class PlattCalibrator:
    """p = softmax(slope * logits + bias on class 1). A multiclass target has a bias of 0."""

    slope: float = 1.0
    bias: float = 0.0

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray) -> "PlattCalibrator":
        """Fit by maximum a posteriori. Platt's smoothed targets and the prior keep it stable with few rows."""
        from scipy.optimize import minimize

        class_count = logits.shape[1]
        fits_bias = get_target_type(class_count).has_threshold
        smoothing = 1 / (np.bincount(labels, minlength=class_count)[labels, None] + class_count)
        is_true_class = np.eye(class_count, dtype=bool)[labels]
        targets = np.where(is_true_class, 1 - (class_count - 1) * smoothing, smoothing)

        def create_calibrator(parameters: np.ndarray) -> "PlattCalibrator":
            log_slope, bias = parameters
            return cls(float(np.exp(log_slope)), float(bias) if fits_bias else 0.0)

        def compute_loss(parameters: np.ndarray) -> float:
            probabilities = create_calibrator(parameters).compute_probabilities(logits)
            cross_entropy = -(targets * np.log(probabilities.clip(min=1e-300))).sum()
            return cross_entropy + ((parameters / _PRIOR_STANDARD_DEVIATIONS) ** 2).sum() / 2

        return create_calibrator(minimize(compute_loss, np.zeros(2), bounds=_PARAMETER_BOUNDS).x)

    def compute_probabilities(self, logits: np.ndarray) -> np.ndarray:
        scaled_logits = self.slope * logits.astype(np.float64)
        scaled_logits[:, 1] += self.bias
        return softmax(scaled_logits)

    def compute_argmax_threshold(self) -> float:
        """Return the threshold that reproduces the argmax of binary logits, where a tie goes to class 0."""
        return float(self.compute_probabilities(np.zeros((1, 2)))[0, 1]) + 1e-12
