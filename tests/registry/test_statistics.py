from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otnn.core.metrics import compute_auroc, compute_macro_f1
from otnn.registry.gate import COMPARED_METRICS
from otnn.registry.statistics import Predictions, compute_permutation_auroc, estimate_difference


def generate_predictions(generator, labels, shape=()):
    """Return informative predictions whose probabilities have ties."""
    class_count = labels.max() + 1
    weights = generator.integers(1, 5, (*shape, len(labels), class_count)) + 2 * np.eye(class_count)[labels]
    return Predictions(weights.argmax(axis=-1), weights / weights.sum(axis=-1, keepdims=True))


@settings(max_examples=25)
@given(st.lists(st.integers(1, 12), min_size=2, max_size=4), st.integers(0, 2**16))
def test_linearized_metrics_equal_reported_metrics(class_sizes, seed):
    generator = np.random.default_rng(seed)
    labels = generator.permutation(np.repeat(range(len(class_sizes)), class_sizes))
    predictions = generate_predictions(generator, labels)
    expected_values = {
        "AUROC": compute_auroc(labels, predictions.probabilities),
        "macro-F1": compute_macro_f1(labels, predictions.classes, len(class_sizes)),
        "balanced accuracy": np.mean([np.mean(predictions.classes[labels == index] == index) for index in set(labels)]),
    }

    for name, metric in COMPARED_METRICS.items():
        value, influences = metric(labels, predictions)
        assert value == pytest.approx(expected_values[name])
        assert influences.sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("labels", [[0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 2]], ids=["binary", "multiclass"])
def test_permutation_deviation_equals_enumeration(labels):
    probabilities = generate_predictions(np.random.default_rng(0), np.array(labels)).probabilities
    areas = [compute_auroc(np.array(order), probabilities) for order in set(permutations(labels))]

    statistic = compute_permutation_auroc(np.array(labels), probabilities)

    assert statistic.value == pytest.approx(compute_auroc(np.array(labels), probabilities))
    assert statistic.standard_error == pytest.approx(np.std(areas))


@pytest.mark.parametrize("class_sizes", [[160, 40], [100, 60, 40]], ids=["binary", "multiclass"])
def test_standard_error_matches_spread_over_trials(class_sizes):
    generator, labels = np.random.default_rng(0), np.repeat(range(len(class_sizes)), class_sizes)
    candidate, baseline = (generate_predictions(generator, labels, (500,)) for _ in range(2))

    for metric in COMPARED_METRICS.values():
        difference = estimate_difference(metric, labels, candidate, baseline)
        assert difference.standard_error.mean() == pytest.approx(difference.value.std(), rel=0.12)
