import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inference.synthetic_logits import generate_sample

from otnn.core.targets import get_target_type
from otnn.inference.calibration import PlattCalibrator
from otnn.inference.decision import DecisionRule


def test_calibrator_corrects_overconfidence_and_class_weights():
    logits, labels, true_probabilities = generate_sample(0, 4000, 0.1, scale=3, shift=4)
    assert PlattCalibrator.fit(logits, labels).compute_probabilities(logits)[:, 1] == pytest.approx(
        true_probabilities, abs=0.06
    )


@given(st.integers(0, 999), st.integers(2, 4), st.integers(1, 60), st.floats(0.01, 10))
def test_calibrated_decision_preserves_argmax(seed, class_count, row_count, scale):
    generator = np.random.default_rng(seed)
    logits = scale * generator.integers(-3, 4, size=(row_count, class_count))
    calibrator = PlattCalibrator.fit(logits, generator.integers(class_count, size=row_count))
    has_threshold = get_target_type(class_count).has_threshold
    rule = DecisionRule(calibrator.compute_argmax_threshold() if has_threshold else None)
    assert rule.predict_classes(calibrator.compute_probabilities(logits)).tolist() == logits.argmax(axis=1).tolist()


def test_calibrator_stays_uncertain_with_three_positives():
    logits = np.stack([np.zeros(100), np.repeat([-4.0, 4.0], [97, 3])], axis=1)
    scores = PlattCalibrator.fit(logits, np.repeat([0, 1], [97, 3])).compute_probabilities(logits)[:, 1]
    assert 0.003 < scores[0] < 0.03 and 0.6 < scores[-1] < 0.9
