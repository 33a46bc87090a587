import numpy as np
import pytest
from optuna.distributions import IntDistribution
from optuna.trial import create_trial

from otnn.settings.schema import TuneSettings
from otnn.tuning.selection import select_trial

LABELS = np.tile([0, 1], 50)


def create_complete_trial(number, class_separation, generator):
    """Return a trial whose value increases with `number`, and whose `ot.k` is `number + 1`."""
    scores = 1 / (1 + np.exp(-generator.normal(class_separation * LABELS)))
    trial = create_trial(
        value=number,
        params={"ot.k": number + 1},
        distributions={"ot.k": IntDistribution(1, 9)},
        user_attrs={"probabilities": np.stack([1 - scores, scores], axis=1).tolist()},
    )
    trial.number = number
    return trial


@pytest.mark.parametrize(
    ("class_separation", "confidence", "expected_values"),
    [(1.05, 0.95, {}), (1.05, 0, {"ot.k": 2}), (3, 0.95, {"ot.k": 2})],
)
def test_selection_keeps_defaults_below_confidence(class_separation, confidence, expected_values):
    generator = np.random.default_rng(0)
    trials = [create_complete_trial(0, 1, generator), create_complete_trial(1, class_separation, generator)]

    selection = select_trial(trials, TuneSettings(confidence=confidence), LABELS)

    assert selection.selected_values == expected_values
