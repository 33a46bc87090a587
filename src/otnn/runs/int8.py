"""The check that a model must pass before it may predict with int8 kernels."""

import numpy as np

from otnn.core.metrics import SCORE_NAMES, compute_metrics
from otnn.inference.calibration import PlattCalibrator
from otnn.inference.decision import DecisionRule
from otnn.inference.model import Prediction
from otnn.inference.provenance import Int8Check
from otnn.inference.scorer import Scorer
from otnn.model.classifier import Classifier
from otnn.training.subsets import LabeledSubset

SCORE_TOLERANCE = 0.015
PROBABILITY_TOLERANCE = 0.02


def check_int8(
    scorer: Scorer, calibrator: PlattCalibrator, decision: DecisionRule, validation: LabeledSubset, baseline: Prediction
) -> Int8Check | None:
    """Measure how far int8 moves the metrics and the probabilities from `baseline`. None if int8 cannot run."""
    if not isinstance(scorer, Classifier) or not scorer.encoder.supports_int8:
        return None
    scorer.encoder.int8 = True
    probabilities = calibrator.compute_probabilities(scorer.score(validation.texts).logits)
    scorer.encoder.int8 = False

    baseline_metrics = compute_metrics(validation.labels, baseline.classes, baseline.probabilities)
    int8_metrics = compute_metrics(validation.labels, decision.predict_classes(probabilities), probabilities)
    score_change = max(abs((baseline_metrics[name] or 0) - (int8_metrics[name] or 0)) for name in SCORE_NAMES)
    probability_change = float(np.abs(baseline.probabilities - probabilities).max(axis=1).mean())
    passed = score_change <= SCORE_TOLERANCE and probability_change <= PROBABILITY_TOLERANCE
    return Int8Check(passed=passed, score_change=score_change, probability_change=probability_change)
