"""Trained models on long and evasively written texts."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import synthetic_corpora
from training_helpers import train_run

import otnn
from otnn.evaluation.robustness import EDITS, MAX_ROWS_PER_SIDE, measure_robustness
from otnn.inference.manifest import ModelManifest
from otnn.methods.catalog import METHODS
from otnn.settings.presets import get_preset_values
from otnn.text.preprocessing import TextPreprocessor

ABUSE = "idiot loser clown idiot loser clown."
HARMLESS_TEXTS = [f"{text}." for text, label in synthetic_corpora.generate_rows(400, 9) if label == "fine"]


def train_model_directory(directory, encoder, method_name, overrides=()):
    data = synthetic_corpora.create_transfer_data()
    return train_run(directory, encoder, method_name, data, overrides).model_directory


def create_padding(word_count, start=0):
    return " ".join(" ".join(HARMLESS_TEXTS[start:]).split()[:word_count]).rstrip(".") + "."


@pytest.fixture(scope="module")
def directory(tmp_path_factory, encoder):
    return train_model_directory(tmp_path_factory.mktemp("cache"), encoder, "target-ft")


@pytest.fixture(scope="module")
def model(directory):
    return otnn.load(directory, "cpu", "fp32")


@pytest.fixture(scope="module")
def probe(tmp_path_factory, encoder):
    return otnn.load(train_model_directory(tmp_path_factory.mktemp("cache"), encoder, "probe"), "cpu", "fp32")


@pytest.mark.parametrize("fixture_name", ["model", "probe"])
def test_abuse_is_found_anywhere_and_length_alone_is_not_flagged(request, fixture_name):
    model = request.getfixturevalue(fixture_name)
    lengths = [(130, 1), (60, 1), (200, 200), (1, 300)]
    padded_texts = [f"{create_padding(before)} {ABUSE} {create_padding(after)}" for before, after in lengths]
    assert model.predict(padded_texts) == ["abuse"] * 4
    long_harmless_texts = [create_padding(130, start) for start in range(0, 160, 16)]
    assert model.predict(long_harmless_texts).count("abuse") <= 1


def test_score_is_independent_of_the_batch_and_only_rows_past_the_limit_are_marked(model):
    texts = [ABUSE, "kind " * 4096, "", "kind " * 4097, create_padding(130)]
    prediction = model.classify(texts)
    assert prediction.truncated.tolist() == [False, False, False, True, False]
    assert prediction.scores == pytest.approx([model.classify([text]).scores[0] for text in texts], abs=1e-5)


def test_short_texts_are_tokenized_once(model, monkeypatch):
    tokenizer, calls = model.scorer.tokenizer, []
    encode_batch = tokenizer._encode_batch
    monkeypatch.setattr(tokenizer, "_encode_batch", lambda texts: calls.append(texts) or encode_batch(texts))
    model.predict(HARMLESS_TEXTS)
    assert calls == [HARMLESS_TEXTS]


def test_styled_letters_and_half_an_emoji_have_the_plain_score(model):
    scores = model.classify(["idiot w1", "ｉｄｉｏｔ w1", "𝐢𝐝𝐢𝐨𝐭 w1", "іdіоt w1", "1d10t w1", "idiot w1 \ud83d"]).scores
    assert scores == pytest.approx([scores[0]] * 6, abs=1e-6)


def test_memory_does_not_grow_with_text_count_times_longest_length(model):
    tracemalloc.start()
    model.predict(["kind thanks"] * 2000 + ["lovely w1 " * 3000])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 10_000_000


def test_format_1_reader_refuses_a_model_that_it_would_score_wrongly(directory, monkeypatch):
    assert "first 4,096 tokens" in (directory / "README.md").read_text()
    monkeypatch.setattr(ModelManifest, "CURRENT_FORMAT", 1)
    with pytest.raises(otnn.OtnnError, match="model format 2"):
        otnn.load(directory)


@pytest.mark.parametrize(
    ("overrides", "expected_format", "is_truncated"),
    [
        ({"cleaning": "otnn-paper"}, 1, True),
        ({"cleaning": "otnn-paper", "long_texts": "windows"}, 2, False),
        ({"long_texts": "truncate"}, 2, True),
    ],
)
def test_long_texts_setting_selects_truncation(tmp_path, encoder, overrides, expected_format, is_truncated):
    directory = train_model_directory(tmp_path, encoder, "target-ft", overrides | {"train.max_steps": 1})
    assert ModelManifest.read_directory(directory).format == expected_format
    assert otnn.load(directory).classify(["kind " * 200, "\ud83d"]).truncated.tolist() == [is_truncated, False]


@pytest.mark.parametrize("preset", ["cpu", "gpu", "paper", "olid", "olid-cpu"])
def test_paper_presets_select_a_style_that_truncates(preset):
    values = get_preset_values(preset)
    assert values["cleaning"].endswith("-paper") and values["long_texts"] == "auto"


def test_only_methods_with_an_encoder_read_long_texts():
    assert {name for name, method in METHODS.items() if not method.reads_setting("long_texts")} == {
        "svm",
        "cnn",
        "constant",
    }


def test_robustness_table_samples_each_side_and_exposes_a_model_that_folds_nothing(model):
    texts = [f"idiot loser clown w{index}" for index in range(8)] + HARMLESS_TEXTS
    is_harmful = np.arange(len(texts)) < 8
    table = measure_robustness(model, texts, is_harmful)
    assert (table.harmful_count, table.harmless_count) == (8, MAX_ROWS_PER_SIDE)
    assert [row.edit for row in table.rows] == list(EDITS)
    assert table.rows[0].recall == 1 and table.rows[0].false_positive_rate < 0.1
    assert [row[1:] for row in table.rows[1:3]] == [table.rows[0][1:]] * 2

    unfolded_model = replace(model, preprocessor=TextPreprocessor("none"))
    unfolded_table = measure_robustness(unfolded_model, texts[:16], is_harmful[:16])
    assert unfolded_table.rows[1][1:] != unfolded_table.rows[0][1:]
    assert measure_robustness(model, texts[:1], is_harmful[:1]).rows[0].false_positive_rate is None
