import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta

from otnn.core.estimates import estimate_class_scores, estimate_scores, get_interval
from otnn.core.formatting import format_score_summary
from otnn.core.metrics import compute_class_rates, reduce_class_rates


def expand_counts(counts):
    """Return the labels, predictions and probabilities whose confusion matrix is `counts`."""
    class_count = len(counts)
    labels, predictions = np.divmod(np.repeat(np.arange(class_count**2), np.ravel(counts)), class_count)
    return labels, predictions, np.eye(class_count)[predictions]


def test_precision_and_recall_have_jeffreys_intervals():
    scores = estimate_scores(*expand_counts([[330, 26], [14, 30]]))
    assert get_interval(scores, "precision") == pytest.approx(beta(30.5, 26.5).interval(0.95), abs=0.01)
    assert get_interval(scores, "recall") == pytest.approx(beta(30.5, 14.5).interval(0.95), abs=0.01)
    assert format_score_summary(scores).endswith("precision 53.6, recall 68.2, 44 positives")


@given(st.lists(st.integers(0, 5), min_size=4, max_size=4).filter(any))
def test_intervals_contain_their_estimates_and_have_a_width(cells):
    scores = estimate_scores(*expand_counts(np.reshape(cells, (2, 2))))
    for name in ("f1", "precision", "recall", "macro_f1"):
        low, high = get_interval(scores, name)
        assert 0 <= low <= scores[name] <= high <= 1
        assert high - low > 0.05


@pytest.mark.parametrize(
    "cell_probabilities",
    [[[0.9, 0.04], [0.035, 0.025]], [[0.7, 0.04, 0.02], [0.05, 0.12, 0.01], [0.02, 0.01, 0.03]]],
    ids=["binary", "multiclass"],
)
def test_intervals_cover_the_population_scores(cell_probabilities):
    cell_probabilities = np.array(cell_probabilities)
    expected = reduce_class_rates(compute_class_rates(cell_probabilities))
    samples = np.random.default_rng(0).multinomial(200, cell_probabilities.ravel(), size=150)
    estimates = [estimate_scores(*expand_counts(cells.reshape(cell_probabilities.shape))) for cells in samples]
    for name, value in expected.items():
        coverage = np.mean([scores[f"{name}_low"] <= value <= scores[f"{name}_high"] for scores in estimates])
        assert 0.9 <= coverage < 1


def test_class_scores_are_given_for_three_or_more_classes():
    labels, predictions, _ = expand_counts([[8, 2, 0], [1, 3, 0], [1, 0, 1]])
    scores = estimate_class_scores(labels, predictions, ["fine", "rude", "threat"])
    assert [scores["rude"][name] for name in ("precision", "recall", "positive_count")] == [0.6, 0.75, 4]
    assert scores["threat"]["recall_low"] < scores["fine"]["recall_low"]
    assert estimate_class_scores(labels % 2, predictions % 2, ["fine", "rude"]) == {}
