import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import f1_score

from otnn.core.targets import MultiLabelTarget, get_target_type

SEEDS = st.integers(0, 999)
CLASS_COUNTS = st.integers(2, 6)


def generate_labels(seed, class_count):
    """Return imbalanced labels that include every class."""
    generator = np.random.default_rng(seed)
    class_probabilities = generator.dirichlet(np.ones(class_count))
    return np.append(np.arange(class_count), generator.choice(class_count, 40, p=class_probabilities))


@given(CLASS_COUNTS)
def test_target_type_has_threshold_only_if_binary(class_count):
    target_type = get_target_type(class_count)
    assert (target_type.class_count, target_type.has_threshold) == (class_count, class_count == 2)


@given(SEEDS, CLASS_COUNTS)
def test_class_weights_give_each_class_equal_total_weight(seed, class_count):
    labels = generate_labels(seed, class_count)
    weights = get_target_type(class_count).compute_class_weights(labels)
    assert np.bincount(labels, weights[labels]) == pytest.approx(np.ones(class_count))


def test_class_weights_are_finite_for_absent_class():
    assert get_target_type(3).compute_class_weights(np.array([0, 0])).tolist() == [0.5, 1, 1]


@given(SEEDS, CLASS_COUNTS)
def test_reduce_f1_matches_scikit_learn(seed, class_count):
    labels = generate_labels(seed, class_count)
    predictions = generate_labels(seed + 1, class_count)
    class_f1 = f1_score(labels, predictions, average=None)
    expected = f1_score(labels, predictions, average="binary" if class_count == 2 else "macro")
    assert get_target_type(class_count).reduce_f1(np.stack([class_f1] * 3)) == pytest.approx([expected] * 3)


@given(SEEDS, CLASS_COUNTS)
def test_select_scores_returns_positive_or_predicted_probability(seed, class_count):
    predictions = generate_labels(seed, class_count)
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(class_count), len(predictions))
    expected = [row[1 if class_count == 2 else index] for row, index in zip(probabilities, predictions, strict=True)]
    assert get_target_type(class_count).select_scores(probabilities, predictions).tolist() == expected


@given(SEEDS, CLASS_COUNTS)
def test_constant_class_maximizes_reported_f1(seed, class_count):
    labels = generate_labels(seed, class_count)
    target_type = get_target_type(class_count)
    scores = [
        target_type.reduce_f1(f1_score(labels, np.full_like(labels, class_index), average=None))
        for class_index in range(class_count)
    ]
    assert scores[target_type.select_constant_class(labels)] == max(scores)


@given(SEEDS, CLASS_COUNTS)
def test_multi_label_bias_reproduces_base_rates(seed, class_count):
    labels = np.random.default_rng(seed).integers(2, size=(20, class_count)).astype(float)
    labels[:, 0] = seed % 2  # A constant label must not give an infinite bias.
    bias = MultiLabelTarget(class_count).compute_initial_bias(labels)
    assert np.isfinite(bias).all()
    assert expit(bias) == pytest.approx(labels.mean(axis=0), abs=2e-4)
