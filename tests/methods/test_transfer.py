"""Every method that reads a source must learn a task that only the source makes learnable."""

import random
from dataclasses import replace

import pytest
import synthetic_corpora
from tiny_models import create_encoder
from training_helpers import train_run

from otnn.corpora.transfer_data import TransferData
from otnn.methods.catalog import METHODS
from otnn.settings.schema import Settings
from otnn.text.normalization import hash_texts

TRANSFER_METHODS = [name for name, method in METHODS.items() if method.reads_source(Settings())]
# The validation and test words differ from each other too, because `auto` refits on the validation rows.
WORD_COUNTS = {"train": 2, "validation": 2, "test": 12}
CLASS_WORDS = {
    (split_name, label): [f"{split_name}{label}x{index}" for index in range(word_count)]
    for split_name, word_count in WORD_COUNTS.items()
    for label in (0, 1)
}
# `auto` freezes the word embeddings, which are random here, so its layers must memorize each word. That takes a longer
# source stage, and the synthetic tasks' target learning rate, 30 times the default, would overwrite the result.
AUTO_OVERRIDES = {"source_stage.epochs": 12, "train.learning_rate": 3e-4}
# OT^NN learns only from the neighbors of the target's training rows, which must include rows with the test words.
NEIGHBOR_OVERRIDES = {"ot.k": 200}


def replace_texts(corpus, is_source):
    """Give each row a class word of its own split, or of any split if `is_source`, repeated among filler words."""
    generator = random.Random(corpus.name)
    texts = []
    for split_name, label in zip(corpus.rows["part"], corpus.rows["label"], strict=True):
        split_names = WORD_COUNTS if is_source else [split_name]
        class_words = [word for name in split_names for word in CLASS_WORDS[name, label]]
        words = [generator.choice(class_words)] * 4 + generator.choices(synthetic_corpora.FILLERS, k=2)
        generator.shuffle(words)
        texts.append(" ".join(words))
    return replace(corpus, rows=corpus.rows.assign(text=texts, key=hash_texts(texts)))


@pytest.fixture(scope="module")
def transfer_data():
    source = synthetic_corpora.create_corpus("big", 480, 1)
    data = TransferData.split(source, synthetic_corpora.create_corpus("small", 400, 2), None, 0)
    return TransferData(replace_texts(data.target, is_source=False), replace_texts(data.source, is_source=True))


@pytest.fixture(scope="module")
def trainer(tmp_path_factory, small_model_overrides):
    directory = tmp_path_factory.mktemp("transfer")
    class_words = [word for words in CLASS_WORDS.values() for word in words]
    encoder = create_encoder(directory / "encoder", texts=[*synthetic_corpora.FILLERS, *class_words])

    def train_method(name, data):
        overrides = small_model_overrides | NEIGHBOR_OVERRIDES
        if METHODS[name].family == "auto":
            overrides |= AUTO_OVERRIDES
        return train_run(directory, encoder, name, data, overrides)

    return train_method


@pytest.mark.parametrize("name", TRANSFER_METHODS)
def test_method_learns_class_words_that_occur_only_in_source(name, trainer, transfer_data):
    scores = trainer(name, transfer_data).metrics.test
    assert scores["auroc"] > 0.9
    assert scores["macro_f1"] > 0.8


@pytest.mark.parametrize("name", ["target-ft", "auto"])
def test_method_without_source_stays_near_chance(name, trainer, transfer_data):
    scores = trainer(name, transfer_data.without_source).metrics.test
    assert scores["auroc"] == pytest.approx(0.5, abs=0.2)
    assert scores["macro_f1"] < 0.65
