import os
import subprocess
import sys
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_recall_curve, roc_auc_score

from otnn.core.bootstrap import bootstrap_statistic
from otnn.evaluation.classes import RECALL_GRID, compute_precisions
from otnn.evaluation.experiment import RunPredictions
from otnn.evaluation.scores import mcnemar, reported_scores
from otnn.evaluation.significance import resample_class_f1

ROW_COUNT = 90


def generate_predictions(class_count, seed):
    labels = np.arange(ROW_COUNT) % class_count
    weights = np.random.default_rng(seed).integers(1, 6, (ROW_COUNT, class_count)) + np.eye(class_count)[labels]
    return RunPredictions(labels, weights.argmax(axis=1), weights / weights.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(("class_count", "average", "columns"), [(2, "binary", 1), (3, "macro", slice(None))])
def test_reported_scores_match_scikit_learn(class_count, average, columns):
    labels, predictions, probabilities = generate_predictions(class_count, 0)
    expected = {
        "f1": f1_score(labels, predictions, average=average),
        "macro_f1": f1_score(labels, predictions, average="macro"),
        "auroc": roc_auc_score(labels, probabilities[:, columns], multi_class="ovr"),
    }
    scores = reported_scores(labels, predictions, probabilities)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_reported_scores_omit_auroc_for_single_class():
    labels = np.ones(3, int)
    scores = reported_scores(labels, labels, np.eye(2)[labels])
    assert [scores[name] for name in ("f1", "macro_f1", "auroc", "average_precision")] == [1.0, 0.5, None, None]


@settings(max_examples=25)
@given(st.integers(0, 30), st.integers(0, 30))
def test_mcnemar_equals_exact_binomial_tail(first_only_count, second_only_count):
    """Rows that both systems misclassify, even as different classes, are not discordant."""
    first = np.array([0] * first_only_count + [1] * second_only_count + [0, 1, 2])
    second = np.array([2] * first_only_count + [0] * second_only_count + [0, 2, 2])
    discordant_count = first_only_count + second_only_count
    smaller_count = min(first_only_count, second_only_count)
    tail = sum(comb(discordant_count, count) for count in range(smaller_count + 1)) / 2**discordant_count
    assert mcnemar(np.zeros(len(first), int), first, second) == pytest.approx(min(1, 2 * tail))


def test_scores_write_no_file_to_home_or_temporary_directory(tmp_path):
    script = (
        "import numpy as np; from otnn.evaluation.scores import *; y = np.array([0, 1]);"
        "print(reported_scores(y, y, np.eye(2))['f1'], mcnemar(y, y, 1 - y))"
    )
    home_directory = tmp_path / "home"
    home_directory.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_HOME", "XDG_"))}
    environment |= {"HOME": str(home_directory), "TMPDIR": str(tmp_path)}
    process = subprocess.run([sys.executable, "-c", script], cwd=home_directory, env=environment, capture_output=True)
    assert process.stdout.split() == [b"1.0", b"0.5"], process.stderr
    assert not list(home_directory.iterdir())
    assert not list(tmp_path.glob("tmp*"))


@pytest.mark.parametrize("class_count", [2, 3])
def test_resample_class_f1_matches_scoring_each_resample(class_count):
    runs = [generate_predictions(class_count, seed) for seed in range(2)]

    def score_resample(indices):
        return [f1_score(run.labels[indices], run.predictions[indices], average=None) for run in runs]

    np.testing.assert_allclose(resample_class_f1(runs)[:25], bootstrap_statistic(score_resample, ROW_COUNT, 25))


@pytest.mark.parametrize("class_index", range(3))
def test_compute_precisions_matches_scikit_learn_curve(class_index):
    run = generate_predictions(3, 1)
    precisions, recalls, _ = precision_recall_curve(run.labels == class_index, run.probabilities[:, class_index])
    expected = [precisions[recalls >= min_recall - 1e-9][-1] for min_recall in RECALL_GRID]
    np.testing.assert_allclose(compute_precisions(run, class_index), expected)
