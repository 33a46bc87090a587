import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import synthetic_corpora
from training_helpers import train_run

import otnn
from otnn.core.formatting import format_estimate
from otnn.core.labels import LabelSchema
from otnn.inference.cascade import CascadeScorer
from otnn.runs.int8 import check_int8
from otnn.storage.files import read_json, write_json
from otnn.text.preprocessing import TextPreprocessor


@pytest.fixture(scope="module")
def run(tmp_path_factory, encoder):
    return train_run(
        tmp_path_factory.mktemp("cache"), encoder, "otnn", synthetic_corpora.create_transfer_data(noise=0.2)
    )


@pytest.fixture(scope="module")
def model(run):
    return otnn.load(run.model_directory)


def test_load_preserves_positive_class_order(model):
    assert model.labels.names == ("fine", "abuse")
    assert model.predict(["idiot loser clown idiot", "lovely thanks kind kind"]) == ["abuse", "fine"]


def test_embed_distinguishes_emoji(model):
    first, second = model.embed(["w1 \N{THUMBS UP SIGN}", "w1 \N{REVERSED HAND WITH MIDDLE FINGER EXTENDED}"])
    assert np.abs(first - second).max() > 1e-3


def test_classify_handles_long_missing_and_no_texts(model):
    prediction = model.classify(pd.Series(["idiot " * 9000, "#" + "a" * 5000, None, float("nan"), ""]))
    assert prediction.truncated[0] and not prediction.truncated[2:].any()
    assert prediction.scores[2] == prediction.scores[3] == prediction.scores[4]
    assert model.predict([]) == []
    with pytest.raises(otnn.OtnnError, match="list of texts"):
        model.predict("one string")


def test_model_card_has_data_settings_scores_and_limits(run):
    card = (run.model_directory / "README.md").read_text()
    metadata = run.record.data
    for expected in (
        metadata.target.hash,
        metadata.source.hash,
        metadata.source.license,
        "| ot.k | 20 |",
        "## Limits",
    ):
        assert expected in card
    for name, title in {"f1": "F1", "precision": "precision", "recall": "recall"}.items():
        estimates = [format_estimate(scores, name) for scores in (run.metrics.validation, run.metrics.test)]
        assert f"| {title} | {' | '.join(estimates)} |" in card
    assert f"| positives | {run.metrics.validation['positive_count']} |" in card


def test_recall_goal_is_stored_with_model(run, model, tmp_path, encoder):
    recall_model = otnn.load(
        train_run(
            tmp_path, encoder, "otnn", synthetic_corpora.create_transfer_data(noise=0.2), {"decision.recall": 0.99}
        ).directory
    )
    assert recall_model.decision.threshold == pytest.approx(model.meeting(recall=0.99).decision.threshold)
    assert recall_model.decision.threshold < model.decision.threshold


def test_model_rejects_newer_format_and_foreign_directory(run, model, tmp_path):
    copied_directory = shutil.copytree(run.model_directory, tmp_path / "model")
    write_json(copied_directory / "otnn.json", read_json(copied_directory / "otnn.json") | {"format": 99})
    with pytest.raises(otnn.OtnnError, match="Upgrade otnn"):
        otnn.load(copied_directory)
    with pytest.raises(otnn.OtnnError, match="not a model directory"):
        model.save(tmp_path)
    assert (copied_directory / "otnn.json").exists()


def test_cascade_matches_sequential_levels(model, tmp_path, encoder):
    level_c = otnn.load(
        train_run(
            tmp_path, encoder, "svm", synthetic_corpora.create_transfer_data(tuple(synthetic_corpora.CLASS_WORDS))
        ).directory
    )
    texts = [text for text, _ in synthetic_corpora.generate_rows(90, 7, tuple(synthetic_corpora.CLASS_WORDS))]
    low, high = np.quantile(model.predict_proba(texts)[:, 1], [0.3, 0.55])
    level_a, level_b = (
        replace(model, decision=replace(model.decision, threshold=threshold)) for threshold in (low, high)
    )
    labels = LabelSchema(("NOT", "UNT", "IND", "GRP", "OTH"))
    otnn.Model(CascadeScorer([level_a, level_b, level_c]), TextPreprocessor("none"), labels).save(tmp_path / "cascade")
    level_predictions = zip(*(level.classify(texts).classes for level in (level_a, level_b, level_c)), strict=True)
    expected = []
    for is_offensive, is_targeted, target_class in level_predictions:
        if not is_offensive:
            expected.append("NOT")
        elif not is_targeted:
            expected.append("UNT")
        else:
            expected.append(labels.names[2 + target_class])
    assert otnn.load(tmp_path / "cascade").predict(texts) == expected and len(set(expected)) >= 3


def test_int8_is_opt_in_and_requires_passed_check(run, model, tmp_path):
    if not model.scorer.encoder.supports_int8:
        pytest.skip("this processor has no fast int8")
    texts = [text for text, _ in synthetic_corpora.generate_rows(50, 8)]
    assert run.record.int8_check.passed and not model.scorer.encoder.int8
    change = np.abs(otnn.load(run.model_directory, int8=True).predict_proba(texts) - model.predict_proba(texts))
    assert 0 < change.mean() < 0.02

    rows = synthetic_corpora.create_transfer_data(noise=0.2).get_rows("validation")
    validation = SimpleNamespace(texts=model.preprocessor(rows["text"]), labels=rows["label"].to_numpy())
    shifted_prediction = replace(model, calibrator=replace(model.calibrator, bias=3.0)).classify(rows["text"])
    failed_check = check_int8(model.scorer, model.calibrator, model.decision, validation, shifted_prediction)
    replace(model, card=model.card.replace(int8_check=failed_check)).save(tmp_path / "failed")
    with pytest.raises(otnn.OtnnError, match="changes this model too much"):
        otnn.load(tmp_path / "failed", int8=True)
