"""The baselines that fine-tune no encoder, and their features."""

import pytest
import synthetic_corpora
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC
from training_helpers import train_run

import otnn
from otnn.encoder.device import resolve_device_config
from otnn.inference.vocabulary import hash_words
from otnn.model.sentences import SentenceEncoder


def test_knn_selects_k_with_best_validation_f1(tmp_path, encoder):
    data = synthetic_corpora.create_transfer_data(noise=0.5)
    k_values = [1, 9, 999]

    def compute_run_metrics(grid):
        return train_run(tmp_path, encoder, "knn", data, {"neighbors.grid": grid}).metrics

    f1_by_k = {k: compute_run_metrics([k]).validation["f1"] for k in k_values}
    metrics = compute_run_metrics(k_values)
    assert len(set(f1_by_k.values())) == 3
    assert metrics.validation["f1"] == max(f1_by_k.values()) == f1_by_k[metrics.notes["k"]]


def test_svm_matches_scikit_learn_pipeline(tmp_path, encoder):
    data = synthetic_corpora.create_transfer_data(noise=0.5)
    training_rows = data.get_rows("train")
    test_texts = data.get_rows("test")["text"].tolist()
    vectorizer = TfidfVectorizer()
    svm = LinearSVC(random_state=0).fit(vectorizer.fit_transform(training_rows["text"]), training_rows["label"])
    expected = svm.decision_function(vectorizer.transform(test_texts))

    model = otnn.load(train_run(tmp_path, encoder, "svm", data, {"train.class_weights": False}).directory)
    assert model.scorer.score(test_texts).logits[:, 1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("pooling", "has_dense"), [("mean", False), ("cls", False), ("max", False), ("mean", True)])
def test_sentence_encoder_matches_sentence_transformers(pooling, has_dense, tmp_path, encoder):
    modules = [Transformer(str(encoder), max_seq_length=16), Pooling(32, pooling)]
    if has_dense:
        modules.append(Dense(32, 8))
    reference_model = SentenceTransformer(modules=modules, device="cpu")
    reference_model.save(str(tmp_path))
    texts = ["idiot w1", "", "thanks " * 40]

    embeddings, truncated = SentenceEncoder(tmp_path, resolve_device_config("cpu", "fp32")).embed(texts)
    assert embeddings == pytest.approx(reference_model.encode(texts, normalize_embeddings=True), abs=1e-5)
    assert truncated.tolist() == [False, False, True]


def test_hash_words_normalizes_unicode_and_keeps_accents():
    assert hash_words("Caf\u00e9 \ufb01n") == hash_words("cafe\u0301 fin") != hash_words("cafe fin")
