"""How often the gate passes a model, on 100 rows with 13 positives. Run this file to print the rates.

The score model is binormal. A model with accuracy `a` gives a row the logit ±Φ⁻¹(a) plus standard normal noise, and
flags it if that is positive, so its recall and its specificity are both `a`. The noise of two models has the given
correlation. Independent noise is the hardest case, because pairing then removes no variance.
"""

import numpy as np
import pytest
from scipy.special import expit, ndtri

from otnn.core.metrics import compute_constant_metrics
from otnn.registry.gate import COMPARED_METRICS, compute_required_auroc, evaluate_gate, is_probably_worse
from otnn.registry.statistics import Predictions, compute_permutation_auroc, estimate_difference, linearize_macro_f1

LABELS = np.repeat([1, 0], [13, 87])
TRIAL_COUNT = 2000
CHALLENGERS = (
    "10 points worse",
    "third of recall by threshold",
    "third of recall by ranking",
    "equal",
    "5 points better",
)
CHAMPION_SETTINGS = [(0.8, 0), (0.85, 0), (0.9, 0), (0.85, 0.7)]


def convert_logits(logits):
    return Predictions((logits > 0).astype(int), expit(np.stack([-logits, logits], axis=-1)))


def simulate_pair(challenger, accuracy, correlation, labels=LABELS, trial_count=TRIAL_COUNT):
    shared_noise, *own_noises = np.random.default_rng(0).normal(size=(3, trial_count, len(labels)))
    noises = [np.sqrt(correlation) * shared_noise + np.sqrt(1 - correlation) * noise for noise in own_noises]
    signs = 2 * labels - 1
    champion_means = ndtri(accuracy) * signs
    recall_shift = ndtri(accuracy) - ndtri(accuracy / 3)
    challenger_means = {
        "10 points worse": ndtri(accuracy - 0.1) * signs,
        "third of recall by threshold": champion_means - recall_shift,
        "third of recall by ranking": champion_means - recall_shift * labels,
        "equal": champion_means,
        "5 points better": ndtri(accuracy + 0.05) * signs,
    }[challenger]
    return convert_logits(challenger_means + noises[0]), convert_logits(champion_means + noises[1])


def simulate_first_model(accuracy=0.5, flag_rate=0.5, trial_count=TRIAL_COUNT):
    """With an accuracy of 0.5 it is a random guesser that flags `flag_rate` of the rows."""
    noise = np.random.default_rng(0).normal(size=(trial_count, len(LABELS)))
    return convert_logits(ndtri(accuracy) * (2 * LABELS - 1) + ndtri(flag_rate) + noise)


def compute_passes(candidate, champion=None, labels=LABELS):
    """The gate's decision for all trials at once."""
    auroc = compute_permutation_auroc(labels, candidate.probabilities)
    passes = auroc.value > compute_required_auroc(auroc)
    passes &= linearize_macro_f1(labels, candidate).value > compute_constant_metrics(labels, 2)["macro_f1"]
    for metric in COMPARED_METRICS.values() if champion else ():
        passes &= ~is_probably_worse(estimate_difference(metric, labels, candidate, champion))
    return passes


def test_vectorized_decision_equals_gate():
    for models in (simulate_pair("equal", 0.8, 0, trial_count=30), [simulate_first_model(0.65, trial_count=30)]):
        trials = [[Predictions(*(array[index] for array in model)) for model in models] for index in range(30)]
        expected = [not evaluate_gate(LABELS, ("fine", "abuse"), *trial).failures for trial in trials]

        assert compute_passes(*models).tolist() == expected
        assert 0 < sum(expected) < len(expected)


@pytest.mark.parametrize("flag_rate", [0.05, 0.13, 0.5])
def test_random_guesser_rarely_passes(flag_rate):
    assert compute_passes(simulate_first_model(flag_rate=flag_rate)).mean() <= 0.02


def test_useful_first_model_usually_passes():
    assert compute_passes(simulate_first_model(accuracy=0.75)).mean() >= 0.9


@pytest.mark.parametrize(("accuracy", "correlation"), CHAMPION_SETTINGS)
def test_worse_challengers_rarely_pass_and_better_one_usually_does(accuracy, correlation):
    *worse_rates, equal_rate, better_rate = (
        compute_passes(*simulate_pair(challenger, accuracy, correlation, trial_count=1000)).mean()
        for challenger in CHALLENGERS
    )

    assert max(worse_rates) <= 0.1
    assert equal_rate >= 0.4
    assert better_rate >= 0.7


def print_pass_rates(trial_count=20_000):
    for accuracy, flag_rate in ((0.5, 0.05), (0.5, 0.13), (0.5, 0.5), (0.7, 0.5), (0.75, 0.5), (0.8, 0.5)):
        pass_rate = compute_passes(simulate_first_model(accuracy, flag_rate, trial_count)).mean()
        print(f"first model, accuracy={accuracy}, flag_rate={flag_rate}: {pass_rate:.1%}")
    sizes = [(LABELS, *setting) for setting in CHAMPION_SETTINGS]
    sizes += [(np.repeat([1, 0], counts), 0.85, 0) for counts in ([5, 95], [130, 870])]
    for labels, accuracy, correlation in sizes:
        print(f"{len(labels)} rows, {labels.sum()} positives, accuracy={accuracy}, correlation={correlation}")
        for challenger in CHALLENGERS:
            models = simulate_pair(challenger, accuracy, correlation, labels, trial_count * len(LABELS) // len(labels))
            print(f"  {challenger}: {compute_passes(*models, labels).mean():.1%}")


if __name__ == "__main__":
    print_pass_rates()
