"""The base model on its own, and as the source of `auto`."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import synthetic_corpora
from sklearn.metrics import roc_auc_score
from training_helpers import train_run
from workspace import Workspace

import otnn
from otnn.base_building.sources import collect_source_rows
from otnn.corpora.base_corpus import read_base_corpus
from otnn.corpora.store import read_corpus
from otnn.corpora.transfer_data import TransferData
from otnn.corpora.user_corpus import build_corpus_from_lists
from otnn.encoder.vocabulary_check import warn_of_other_language
from otnn.pipeline.plan import load_settings

pytestmark = pytest.mark.usefixtures("tiny_base")

CATEGORY_NAMES = ["hate", "sexism", "toxicity", "insult", "obscenity", "threat"]


def test_predict_needs_no_project_and_scores_each_category(tmp_path):
    rows = synthetic_corpora.generate_rows(20, 7)
    synthetic_corpora.write_labeled_csv(tmp_path / "in.csv", rows)
    workspace = Workspace(tmp_path)
    workspace.run_otnn("predict", "base", "in.csv", "--out", "out.csv")
    table = synthetic_corpora.read_csv(tmp_path / "out.csv")
    assert table["prediction"].tolist() == ["harmful" if label == "abuse" else "harmless" for _, label in rows]
    assert list(table)[-6:] == [f"score_{name}" for name in CATEGORY_NAMES]
    assert (table["score"] >= table.filter(like="score_").max(axis=1)).all()
    assert roc_auc_score(table["label"] == "abuse", table["score_hate"]) == 1
    assert "your own labeled rows" in workspace.run_expecting_error("predict", "base", "in.csv", "--recall", 0.9)


def test_saved_base_keeps_its_scores_of_short_and_long_texts(tmp_path):
    texts = ["idiot loser w1", "lovely thanks kind w1 w2 w3. " * 30 + "idiot loser clown idiot w4 w5."]
    model = otnn.load("base")
    model.save(tmp_path / "model")
    prediction, category_scores = model.classify_with_categories(texts)
    saved_prediction, saved_scores = otnn.load(tmp_path / "model").classify_with_categories(texts)
    assert saved_prediction.scores == pytest.approx(prediction.scores)
    assert list(saved_scores) == CATEGORY_NAMES
    assert saved_scores["threat"] == pytest.approx(category_scores["threat"])


def test_auto_from_base_beats_no_source_with_few_labels(tmp_path, encoder):
    target = synthetic_corpora.create_corpus("small", 300, 2)
    data = TransferData.split(read_base_corpus(), target, 12, 0)
    base_run, plain_run = (
        train_run(tmp_path, encoder, "auto", rows, {"train.max_steps": 2}) for rows in (data, data.without_source)
    )
    assert "source_steps" not in base_run.metrics.notes
    assert base_run.record.source == "base"
    assert base_run.metrics.test["auroc"] > max(0.99, plain_run.metrics.test["auroc"])
    assert set(read_base_corpus().rows["key"]) < otnn.load(base_run.model_directory).training_hashes


def test_texts_that_base_saw_enter_no_estimate(tmp_path, encoder, corpora):
    seen_rows = collect_source_rows(corpora).train.query("corpus == 'vidgen'")
    new_rows = synthetic_corpora.generate_rows(100, 2)
    texts = [f"RT {text}!" for text in seen_rows["text"]] + [text for text, _ in new_rows]
    labels = [*seen_rows["overall"].astype(int), *(int(label == "abuse") for _, label in new_rows)]
    target = build_corpus_from_lists("small", texts, labels)
    data = TransferData.split(read_base_corpus(), target, None, 0)
    run = train_run(tmp_path, encoder, "auto", data, {"train.max_steps": 2})
    scored_ids = pd.concat(map(run.read_scored_rows, ("validation", "test")))["id"]
    assert set(target.rows.set_index("id")["text"][scored_ids]) == {text for text, _ in new_rows}

    seen_target = replace(target, rows=target.rows[target.rows["text"].str.startswith("RT")])
    with pytest.raises(otnn.OtnnError, match="base was trained on every test row"):
        TransferData.split(read_base_corpus(), seen_target, None, 0)


def test_methods_that_cannot_start_from_base_name_the_cause(tmp_path, encoder):
    data = TransferData.split(read_base_corpus(), synthetic_corpora.create_corpus("small", 100, 2), None, 0)
    assert "base has only weights" in train_run(tmp_path, encoder, "otnn", data).reason
    assert "train.pooling=mean" in train_run(tmp_path, encoder, "auto", data, {"train.pooling": "cls"}).reason


def test_estimator_starts_from_base(encoder):
    texts, labels = zip(*synthetic_corpora.generate_rows(16, 2), strict=True)
    classifier = otnn.TransferClassifier("base", encoder=encoder, positive="abuse", settings={"train.max_steps": 2})
    classifier.fit(texts, labels)
    new_texts, new_labels = zip(*synthetic_corpora.generate_rows(40, 3), strict=True)
    assert classifier.score(new_texts, new_labels) > 0.9


def test_new_project_trains_from_base_with_six_positives(tmp_path, encoder):
    rows = synthetic_corpora.generate_rows(200, 2)
    rows = [row for row in rows if row[1] == "fine"] + [row for row in rows if row[1] == "abuse"][:6]
    synthetic_corpora.write_labeled_csv(tmp_path / "comments.csv", rows)
    workspace = Workspace(tmp_path)
    workspace.run_otnn("init")
    workspace.set_params({"train.encoder": str(encoder), "train.max_steps": 2})
    assert "packaged model" in workspace.run_expecting_error("data", "add", "base", "comments.csv")
    assert "only 6 rows" in workspace.run_otnn("data", "add", "comments", "comments.csv", "--positive", "abuse").stdout
    workspace.run_stages("report")

    model = otnn.load(tmp_path / "build/runs/base-to-comments/auto/seed-0")
    new_texts, new_labels = zip(*synthetic_corpora.generate_rows(40, 3), strict=True)
    assert np.mean(np.array(model.predict(new_texts)) == new_labels) > 0.9
    assert "little is known" in (tmp_path / "build/runs/base-to-comments/auto/seed-0/model/README.md").read_text()
    explanation = workspace.run_otnn("explain", "build/runs/base-to-comments/auto/seed-0", "idiot").stdout
    assert explanation.count("Nearest in") == 1

    def list_sources(overrides):
        return [pair.source for pair in load_settings(workspace.project, overrides).pairs]

    assert list_sources({"methods": ["auto", "target-ft"]}) == ["base"]
    assert list_sources({"methods": ["auto", "otnn"]}) == ["base", "vidgen"]
    assert list_sources({"methods": ["auto-best", "constant"]}) == ["vidgen"]


@pytest.mark.parametrize("name", ["base", "edos"])
def test_stored_user_corpus_keeps_a_name_that_became_reserved(name, workspace):
    assert "is the name of" in workspace.run_expecting_error(
        "data", "add", name.upper(), "small.csv", "--positive", "abuse"
    )
    (workspace.root / "data/small").rename(workspace.root / "data" / name)
    assert len(read_corpus(workspace.root / "data", name).rows) == 208


@pytest.mark.parametrize(("text", "is_foreign"), [("lovely kind thanks", False), ("sehr freundlich danke", True)])
def test_other_language_is_reported_with_the_multilingual_setting(text, is_foreign, caplog):
    with caplog.at_level(logging.WARNING, "otnn"):
        warn_of_other_language(otnn.load("base").scorer.encoder.tokenizer, [text] * 50, "comments")
    assert ("train.encoder=sentence-transformers/paraphrase-multilingual" in caplog.text) == is_foreign
