import numpy as np
import pytest

from otnn.registry.gate import check_reproducibility, evaluate_gate
from otnn.registry.statistics import Predictions

NAMES = ("fine", "abuse")
LABELS = np.tile([0, 1], 100)
IMBALANCED_LABELS = np.repeat([1, 0], [13, 87])


def threshold_scores(scores, threshold=0.5):
    return Predictions((scores >= threshold).astype(int), np.stack([1 - scores, scores], axis=-1))


def predict_with_errors(error_indices, labels=LABELS):
    scores = 0.1 + 0.8 * labels
    scores[error_indices] = 1 - scores[error_indices]
    return threshold_scores(scores)


@pytest.mark.parametrize(
    ("candidate_errors", "champion_errors", "expected_outcome"),
    [
        (slice(10), slice(40), "better"),
        (slice(20), slice(20), "no clear difference"),
        (slice(22), slice(100, 120), "no clear difference"),
        (slice(28), slice(100, 120), "probably worse"),
        (slice(40), slice(10), "worse"),
        # Six errors in addition to the same forty are significant only in a paired interval.
        (slice(46), slice(40), "worse"),
    ],
)
def test_gate_compares_with_champion_on_paired_rows(candidate_errors, champion_errors, expected_outcome):
    result = evaluate_gate(LABELS, NAMES, predict_with_errors(candidate_errors), predict_with_errors(champion_errors))

    assert [finding.rpartition(": ")[2] for finding in result.findings[-3:]] == [f"{expected_outcome}."] * 3
    assert bool(result.failures) == ("worse" in expected_outcome)
    assert ("More labeled rows" in "".join(result.failures)) == (expected_outcome == "probably worse")


def test_gate_rejects_worse_ranking_with_same_decisions():
    champion_scores = np.concatenate([np.linspace(0.9, 0.4, 13), np.linspace(0.35, 0.1, 87)])
    candidate_scores = np.where((IMBALANCED_LABELS == 1) & (champion_scores < 0.5), 0.0, champion_scores)

    result = evaluate_gate(IMBALANCED_LABELS, NAMES, *map(threshold_scores, (candidate_scores, champion_scores)))

    (failure,) = result.failures
    assert failure.startswith("It is probably worse than the champion in AUROC.")


def test_gate_rejects_lost_recall_despite_same_ranking_and_higher_macro_f1():
    scores = np.concatenate([np.full(5, 0.9), np.full(8, 0.6), np.full(20, 0.6), np.full(67, 0.1)])

    result = evaluate_gate(IMBALANCED_LABELS, NAMES, threshold_scores(scores, 0.8), threshold_scores(scores))

    assert result.findings[-2].startswith("Difference in macro-F1 +")
    assert result.failures == ["It is probably worse than the champion in balanced accuracy."]


def test_gate_reports_precision_recall_positives_and_interval():
    result = evaluate_gate(IMBALANCED_LABELS, NAMES, predict_with_errors([0, 1, 2, 50], IMBALANCED_LABELS))

    assert result.findings[0].startswith("The candidate scores F1 83.3 (")
    assert "precision 90.9, recall 76.9, 13 positives" in result.findings[0]
    assert "the best constant has macro-F1 46.5" in result.findings[1]
    assert not result.failures


def test_gate_reports_and_applies_floors_to_each_of_three_classes():
    labels = np.repeat([0, 1, 2], 20)
    classes = np.repeat([0, 1, 0, 2], [20, 20, 10, 10])
    candidate = Predictions(classes, np.eye(3)[classes])

    result = evaluate_gate(labels, ("fine", "abuse", "spam"), candidate, floors={"recall": 0.6})

    assert "'spam': F1 66.7 (" in result.findings[3] and "recall 50.0, 20 positives" in result.findings[3]
    assert result.failures == ["Its recall for 'spam' is 50.0, below the floor of 60.0."]


def test_gate_applies_floors_to_positive_class():
    candidate = predict_with_errors([0, 1, 2, 50], IMBALANCED_LABELS)

    assert not evaluate_gate(IMBALANCED_LABELS, NAMES, candidate, floors={"precision": 0.9, "recall": 0.75}).failures
    (failure,) = evaluate_gate(IMBALANCED_LABELS, NAMES, candidate, floors={"precision": 0.95}).failures
    assert "precision for 'abuse' is 90.9" in failure


@pytest.mark.parametrize(("positive_count", "expected_advice"), [(0, "takes more rows"), (2, "about 2.5 times")])
def test_gate_names_missing_rows_if_class_is_too_small(positive_count, expected_advice):
    labels = np.repeat([1, 0], [positive_count, 60 - positive_count])

    (failure,) = evaluate_gate(labels, NAMES, predict_with_errors([], labels)).failures

    assert f"needs 5 rows of each class, and its 60 rows have {positive_count} of 'abuse'" in failure
    assert expected_advice in failure and "--on" in failure


def test_gate_rejects_perfect_ranking_with_useless_threshold():
    scores = np.linspace(0.9, 0.1, 100)

    single_class_result = evaluate_gate(IMBALANCED_LABELS, NAMES, threshold_scores(scores, 1))
    assert single_class_result.failures == ["It gives every row the same class."]
    low_threshold_result = evaluate_gate(IMBALANCED_LABELS, NAMES, threshold_scores(scores, 0.2))
    assert low_threshold_result.failures == ["It does not beat the best constant."]


def test_gate_rejects_constant_scores():
    result = evaluate_gate(LABELS, NAMES, threshold_scores(np.full(200, 0.7)))

    assert "does not beat chance" in result.failures[0]


def test_reproducibility_check_applies_both_tolerances():
    scores = np.linspace(0.2, 0.9, 100)
    one_outlier = scores + np.eye(100)[0] * 0.06

    assert not check_reproducibility(scores, scores + 0.003)
    assert check_reproducibility(scores, scores + 0.01)
    assert check_reproducibility(scores, one_outlier)
    assert check_reproducibility(scores, scores[::-1])


def test_reproducibility_check_fails_without_rows():
    assert check_reproducibility(np.array([]), np.array([]))
