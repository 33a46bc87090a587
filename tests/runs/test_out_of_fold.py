"""Calibration, thresholds and scores from out-of-fold predictions."""

from dataclasses import replace

import numpy as np
import pytest
import synthetic_corpora
import torch
from training_helpers import create_spec, create_task, train_run

import otnn
from otnn.core.estimates import estimate_scores
from otnn.corpora.transfer_data import TransferData
from otnn.runs.fitting import fit_scorer, select_folds


@pytest.fixture(scope="module")
def data():
    return TransferData.split(None, synthetic_corpora.create_corpus("small", 200, 2, noise=0.4), None, 0)


@pytest.fixture(scope="module")
def run(tmp_path_factory, encoder, data):
    return train_run(tmp_path_factory.mktemp("cache"), encoder, "auto", data)


def test_scores_and_threshold_rest_on_all_training_and_validation_rows(run, data):
    scored_rows = run.read_scored_rows("validation").set_index("id")
    expected_labels = data.labeled_rows.set_index("id")["label"]
    assert scored_rows["label"].sort_index().tolist() == expected_labels.sort_index().tolist()
    assert run.record.fold_count == 3
    assert run.metrics.validation["positive_count"] == expected_labels.sum()
    assert otnn.load(run.model_directory).validation.scores == pytest.approx(scored_rows["p1"].tolist())
    independent_scores = estimate_scores(
        scored_rows["label"].to_numpy(), scored_rows["prediction"].to_numpy(), scored_rows[["p0", "p1"]].to_numpy()
    )
    assert run.metrics.validation["f1"] == independent_scores["f1"]
    assert run.metrics.validation["f1_low"] < independent_scores["f1_low"]
    assert "| Score | out-of-fold | test |" in (run.model_directory / "README.md").read_text()


def test_auto_stores_the_mean_of_its_folds_in_at_most_twice_the_steps(run, tmp_path, encoder, data):
    spec, task = create_spec(tmp_path, encoder, "auto", data), create_task(tmp_path, encoder, "auto", data)
    fold_tasks = [task.create_fold(fold, "fold") for fold in select_folds(spec, data)]
    networks = [fit_scorer(spec, fold_task)[0].scorer for fold_task in fold_tasks]
    stored_network = otnn.load(run.model_directory, "cpu", "fp32").scorer
    for name, value in stored_network.encoder.state_dict().items():
        expected = torch.stack([network.encoder.state_dict()[name] for network in networks]).mean(dim=0)
        assert torch.allclose(value, expected, atol=1e-5)
    stored_margins, *fold_margins = (
        np.diff(network.score(task.labelled.texts).logits) for network in (stored_network, *networks)
    )
    assert stored_margins.mean() == pytest.approx(np.mean(fold_margins), abs=1e-4)
    assert stored_margins.std() == pytest.approx(np.std(fold_margins), rel=1e-4)

    holdout_run = train_run(tmp_path, encoder, "auto", data, {"split.out_of_fold": False})
    assert holdout_run.record.fold_count == 0
    assert holdout_run.metrics.step_count < run.metrics.step_count <= 2 * holdout_run.metrics.step_count
    assert run.read_history()["step"].tolist() == list(range(1, run.metrics.step_count + 1))


def test_memorized_labels_do_not_raise_the_estimate(tmp_path, encoder):
    corpus = synthetic_corpora.create_corpus("small", 500, 2)
    rows = corpus.rows.assign(
        text=[f"word{index}x" for index in range(len(corpus.rows))],
        label=np.random.default_rng(0).permutation(corpus.rows["label"]),
    )
    data = TransferData.split(None, replace(corpus, rows=rows), None, 0)
    run = train_run(tmp_path, encoder, "svm", data)
    train_rows = data.get_rows("train")
    assert (otnn.load(run.model_directory).classify(train_rows["text"]).classes == train_rows["label"]).mean() > 0.95
    assert run.record.fold_count == 3
    assert run.metrics.validation["auroc"] < 0.6


@pytest.mark.parametrize(
    ("method_name", "is_user_corpus", "overrides", "expected_count"),
    [
        ("probe", True, {}, 3),
        ("probe", False, {}, 0),
        ("auto", True, {"auto.refit": False}, 0),
        ("target-ft", True, {}, 0),
        ("target-ft", False, {"split.out_of_fold": True}, 3),
    ],
)
def test_folds_are_selected_by_setting_corpus_and_method(
    method_name, is_user_corpus, overrides, expected_count, tmp_path, encoder, data
):
    data = replace(data, target=replace(data.target, is_user_corpus=is_user_corpus))
    assert len(select_folds(create_spec(tmp_path, encoder, method_name, data, overrides), data)) == expected_count


def test_transport_method_cross_validates_on_request(tmp_path, encoder):
    data = synthetic_corpora.create_transfer_data()
    run = train_run(tmp_path, encoder, "otnn", data, {"split.out_of_fold": True, "train.max_steps": 40})
    assert len(run.read_scored_rows("validation")) == len(data.labeled_rows)
    assert run.metrics.validation["auroc"] > 0.8


def test_card_describes_the_stored_threshold(run, tmp_path):
    model = otnn.load(run.model_directory).meeting(recall=0.99)
    model.save(tmp_path / "model")
    card = (tmp_path / "model" / "README.md").read_text()
    is_flagged = np.array(model.validation.scores) >= model.decision.threshold
    recall = is_flagged[np.array(model.validation.labels) == 1].mean()
    assert recall > run.metrics.validation["recall"]
    assert f"abuse {100 * is_flagged.mean():.1f}%" in card
    assert f"| recall | {100 * recall:.1f} (" in card
    assert "threshold was changed" in card
    assert otnn.load(tmp_path / "model").card.metrics.test["f1"] is None


def test_card_gives_each_of_three_classes(tmp_path, encoder):
    data = synthetic_corpora.create_transfer_data(tuple(synthetic_corpora.CLASS_WORDS), noise=0.3)
    run = train_run(tmp_path, encoder, "svm", data)
    scores = run.metrics.class_scores["validation"]["spam"]
    assert scores["positive_count"] == (data.labeled_rows["label"] == data.target.labels.names.index("spam")).sum()
    assert f"| spam | {100 * scores['f1']:.1f} (" in (run.model_directory / "README.md").read_text()
