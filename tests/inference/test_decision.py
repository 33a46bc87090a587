import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inference.synthetic_logits import generate_sample
from sklearn.metrics import f1_score, precision_score, recall_score

from otnn.errors import OtnnError
from otnn.inference.calibration import PlattCalibrator
from otnn.inference.decision import find_constrained_threshold, find_f1_threshold


@pytest.mark.parametrize(("goal", "metric"), [("precision", precision_score), ("recall", recall_score)])
def test_constrained_threshold_meets_goal_on_new_rows(goal, metric):
    _, labels, scores = generate_sample(1, 20000, 0.3)
    threshold = find_constrained_threshold(scores, labels, **{"precision": None, "recall": None, goal: 0.9})
    _, labels, scores = generate_sample(2, 20000, 0.3)
    assert metric(labels, scores >= threshold) == pytest.approx(0.9, abs=0.02)


def test_constrained_threshold_varies_less_than_empirical_quantile():
    _, test_labels, test_scores = generate_sample(999, 50000, 0.05)
    recalls, quantile_recalls = [], []
    for logits, labels, _ in (generate_sample(seed, 100, 0.05) for seed in range(60)):
        if labels.any():
            calibrator = PlattCalibrator.fit(logits, labels)
            scores = calibrator.compute_probabilities(logits)[:, 1]
            test_probabilities = calibrator.compute_probabilities(
                np.stack([0 * test_scores, np.log(test_scores / (1 - test_scores))], 1)
            )
            positives = test_probabilities[test_labels == 1, 1]
            recalls.append((positives >= find_constrained_threshold(scores, labels, None, 0.8)).mean())
            quantile_recalls.append((positives >= np.quantile(scores[labels == 1], 0.2, method="lower")).mean())
    assert np.abs(np.array(recalls) - 0.8).mean() < 0.8 * np.abs(np.array(quantile_recalls) - 0.8).mean()


def test_constrained_threshold_rejects_unreachable_precision():
    with pytest.raises(OtnnError, match=r"The best is 0\.50"):
        find_constrained_threshold(np.full(40, 0.5), np.tile([0, 1], 20), 0.9, None)


@pytest.mark.parametrize(("f1_weight", "average"), [(1, "binary"), (0, "macro")])
@pytest.mark.parametrize("positive_rate", [0.1, 0.55])
def test_f1_threshold_is_near_optimal_on_new_rows(f1_weight, average, positive_rate):
    _, labels, scores = generate_sample(1, 20000, positive_rate)
    selected_threshold = find_f1_threshold(generate_sample(2, 100, positive_rate)[2], f1_weight)
    selected_f1, *grid_f1s = (
        f1_score(labels, scores >= threshold, average=average)
        for threshold in (selected_threshold, *np.arange(0.1, 0.9, 0.05))
    )
    assert selected_f1 > max(grid_f1s) - 0.015


@given(st.lists(st.sampled_from([0.01, 0.2, 0.21, 0.5, 0.7, 0.99]), min_size=1, max_size=30), st.floats(0, 1))
def test_f1_threshold_maximizes_expected_score(scores, f1_weight):
    scores = np.array(scores)

    def compute_expected_score(threshold):
        flagged = scores >= threshold
        f1 = 2 * scores[flagged].sum() / (flagged.sum() + scores.sum())
        negative_f1 = 2 * (1 - scores[~flagged]).sum() / ((~flagged).sum() + (1 - scores).sum())
        return f1_weight * f1 + (1 - f1_weight) * (f1 + negative_f1) / 2

    assert compute_expected_score(find_f1_threshold(scores, f1_weight)) == pytest.approx(
        max(map(compute_expected_score, scores))
    )
