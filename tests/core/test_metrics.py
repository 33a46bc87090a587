import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from otnn.core import metrics


@given(st.integers(0, 999), st.integers(2, 4))
def test_metrics_match_scikit_learn(seed, class_count):
    generator = np.random.default_rng(seed)
    labels = np.append(np.arange(class_count), generator.integers(class_count, size=40))
    weights = generator.integers(1, 4, size=(len(labels), class_count))  # Few values, so that scores tie.
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    predicted = probabilities.argmax(axis=1)
    macro_f1 = reference.f1_score(labels, predicted, average="macro")
    scores = probabilities[:, 1] if class_count == 2 else probabilities
    auroc = reference.roc_auc_score(labels, scores, multi_class="ovr")
    average = "binary" if class_count == 2 else "macro"
    precision, recall, f1, _ = reference.precision_recall_fscore_support(
        labels, predicted, average=average, zero_division=0
    )
    expected = {
        "f1": f1,
        "precision": precision,
        "recall": recall,
        "macro_f1": macro_f1,
        "auroc": auroc,
        "average_precision": reference.average_precision_score(labels, scores),
        "positive_count": labels.sum() if class_count == 2 else None,
    }
    assert metrics.compute_metrics(labels, predicted, probabilities) == pytest.approx(expected)
    assert metrics.compute_log_loss(labels, probabilities) == pytest.approx(reference.log_loss(labels, probabilities))


@given(st.lists(st.integers(1, 30), min_size=2, max_size=4))
def test_constant_metrics_are_the_best_of_all_constants(class_sizes):
    class_count = len(class_sizes)
    labels = np.repeat(np.arange(class_count), class_sizes)
    constants = [np.full_like(labels, index) for index in range(class_count)]
    candidates = [metrics.compute_metrics(labels, classes, np.eye(class_count)[classes]) for classes in constants]
    baseline = metrics.compute_constant_metrics(labels, class_count)
    for name in ("f1", "precision", "recall", "macro_f1", "auroc", "average_precision"):
        assert baseline[name] == pytest.approx(max(scores[name] for scores in candidates))


def test_auroc_is_none_for_single_class():
    assert metrics.compute_auroc(np.zeros(3, int), np.full((3, 2), 0.5)) is None
