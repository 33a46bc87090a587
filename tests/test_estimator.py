import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict, cross_val_score
from synthetic_corpora import FAST_SETTINGS, WORDS, generate_rows, write_labeled_csv
from tiny_models import create_encoder

import otnn
from otnn.text.normalization import hash_texts


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """An empty directory outside any project."""
    monkeypatch.chdir(tmp_path)


def generate_columns(row_count, seed):
    """Return a list of texts and a list of labels."""
    texts, labels = zip(*generate_rows(row_count, seed), strict=True)
    return list(texts), list(labels)


def test_estimator_supports_clone_and_cross_validation(encoder, tmp_path):
    texts, labels = generate_columns(150, 3)
    source = generate_columns(200, 1)
    estimator = otnn.TransferClassifier(source, encoder=str(encoder), positive="abuse", settings=FAST_SETTINGS)
    assert clone(estimator).get_params()["settings"] == FAST_SETTINGS
    assert cross_val_score(estimator, texts, labels, cv=2, scoring="roc_auc").min() > 0.95
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "label_values", [{"fine": 0, "abuse": 1}, {"fine": False, "abuse": True}, {"fine": "b", "abuse": "a"}]
)
def test_estimator_predicts_label_values_of_caller(label_values, encoder, tmp_path):
    texts, class_names = generate_columns(120, 3)
    labels = [label_values[name] for name in class_names]
    estimator = otnn.TransferClassifier("demo-forum", "seq-ft", encoder, label_values["abuse"], settings=FAST_SETTINGS)
    estimator.fit(pd.Series(texts), np.array(labels))
    assert estimator.score(texts, labels) > 0.95
    assert (estimator.classes_[estimator.predict_proba(texts).argmax(axis=1)] == labels).mean() > 0.95
    estimator.model_.save(tmp_path / "saved")
    assert otnn.load(tmp_path / "saved").predict(["idiot clown loser idiot"]) == [str(label_values["abuse"]).lower()]


def test_estimator_requires_positive_class_for_transfer(encoder):
    with pytest.raises(otnn.OtnnError, match="positive="):
        otnn.TransferClassifier("demo-forum", encoder=encoder).fit(*generate_columns(60, 3))


def test_cross_val_predict_explains_encoded_labels(encoder):
    texts, labels = generate_columns(60, 3)
    estimator = otnn.TransferClassifier(method="svm", encoder=encoder, positive="abuse")
    with pytest.raises(otnn.OtnnError, match=r"cross_val_predict replaces .* == 'abuse'"):
        cross_val_predict(estimator, texts, labels, cv=2, method="predict_proba")

    is_abuse = np.asarray(labels) == "abuse"
    estimator.set_params(positive=None)
    probabilities = cross_val_predict(estimator, texts, is_abuse, cv=2, method="predict_proba")
    assert ((probabilities[:, 1] > 0.5) == is_abuse).mean() > 0.9


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", np.nan, "b"], "1 of the target's labels are missing .* index 1"),
        (pd.Series(["a", "b", None]), "missing .* index 2"),
        ([np.nan, 0.0, 1.0], "missing .* index 0"),
        (pd.Series(["a", 1, "b"]), "mix strings and numbers"),
    ],
)
def test_estimator_rejects_invalid_labels(labels, message):
    with pytest.raises(otnn.OtnnError, match=message):
        otnn.TransferClassifier().fit(["x", "y", "z"], labels)


@pytest.mark.parametrize("source_path", ["copy", "copy/source.csv"])
def test_estimator_reads_source_path_changed_in_place(source_path, encoder, tmp_path):
    (tmp_path / "copy").mkdir()
    estimator = otnn.TransferClassifier(
        "vidgen", "knn", encoder, "abuse", settings=FAST_SETTINGS, source_path=source_path, cache=tmp_path / "cache"
    )

    def fit_with_source(seed):
        """Return the hashes of the new source's texts, and those that the model trained on."""
        texts, labels = generate_columns(40, seed)
        vidgen_labels = {"abuse": "hate", "fine": "nothate"}
        rows = [(text, vidgen_labels[label], "train") for text, label in zip(texts, labels, strict=True)]
        write_labeled_csv(tmp_path / "copy/source.csv", rows, ("text", "label", "split"))
        return set(hash_texts(texts)), estimator.fit(*generate_columns(60, 3)).model_.training_hashes

    old_hashes, old_training_hashes = fit_with_source(seed=10)
    new_hashes, new_training_hashes = fit_with_source(seed=11)

    assert old_hashes <= old_training_hashes
    assert new_hashes <= new_training_hashes
    assert old_hashes.isdisjoint(new_training_hashes)


@pytest.mark.parametrize("method", ["probe", "knn", "seq-ft"])
def test_estimator_uses_encoder_changed_in_place(method, tmp_path):
    texts, labels = generate_columns(60, 3)
    source = generate_columns(60, 1)

    def fit_and_embed(encoder_directory, cache_name):
        settings = FAST_SETTINGS | {"train.epochs": 1}
        estimator = otnn.TransferClassifier(
            source, method, encoder_directory, "abuse", settings=settings, cache=tmp_path / cache_name
        )
        estimator.fit(texts, labels)
        return np.hstack([estimator.model_.embed(texts), estimator.predict_proba(texts)])

    encoder_directory = create_encoder(tmp_path / "encoder", texts=WORDS, seed=1)
    new_encoder_directory = create_encoder(tmp_path / "new-encoder", texts=WORDS, seed=2)
    old_outputs = fit_and_embed(encoder_directory, "cache")
    shutil.copytree(new_encoder_directory, encoder_directory, dirs_exist_ok=True)

    new_outputs = fit_and_embed(encoder_directory, "cache")

    assert new_outputs == pytest.approx(fit_and_embed(new_encoder_directory, "empty-cache"), abs=1e-5)
    assert np.abs(new_outputs - old_outputs).max() > 0.01
