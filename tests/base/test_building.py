from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from otnn.base.arrays import BaseWeights, TextHashes, dequantize_update, hash_weights, quantize_update
from otnn.base.record import RECORD_FILE, get_base_directory, read_base_record
from otnn.base_building.contrast_pairs import generate_contrast_rows, negate_sentence
from otnn.base_building.sources import CONTRAST_NAME, SOURCE_NAMES, collect_source_rows
from otnn.core.logistic import fit_logistic_with_prior
from otnn.text.normalization import hash_texts


def test_training_rows_exclude_held_out_and_judged_texts(corpora):
    vidgen, ethos_text = corpora["vidgen"], corpora["ethos"].rows["text"][0]
    leaked_rows = vidgen.rows.assign(text=[f"RT {ethos_text}!"] * 60 + vidgen.rows["text"][60:].tolist())
    rows = collect_source_rows(corpora | {"vidgen": replace(vidgen, rows=leaked_rows)})
    assert set(rows.train["corpus"]) == {*SOURCE_NAMES, CONTRAST_NAME}
    assert not rows.train["text"].str.contains(ethos_text).any()
    assert not set(rows.train["text"]) & set(pd.concat([rows.development, rows.test])["text"])


def test_rows_have_only_the_labels_that_their_source_teaches(corpora):
    rows = collect_source_rows(corpora).train
    harmful_rows = rows[rows["overall"] == 1].drop(columns="text").groupby("corpus").count()
    known_heads = {name: set(counts.index[counts > 0]) - {"overall"} for name, counts in harmful_rows.iterrows()}
    assert known_heads["edos"] == {"sexism"}
    assert known_heads["vidgen"] == known_heads["hatemoji"] == {"hate"}
    assert known_heads["davidson"] == {"hate", "toxicity"}
    assert known_heads["toxcom"] == {"hate", "toxicity", "insult", "obscenity", "threat"}


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Foreigners are lazy", "Foreigners are not lazy"),
        ("I despise migrants", "I do not despise migrants"),
        ("Foreigners are not welcome", None),
        ("Foreigners are lazy, send them away", None),
    ],
)
def test_only_one_affirmative_clause_is_negated(sentence, expected):
    assert negate_sentence(sentence) == expected


def test_quotations_occur_with_both_labels():
    rows = list(generate_contrast_rows([f"foreigners are lazy {index}" for index in range(20)], seed=0))
    assert {row.is_hateful for row in rows if "foreigners are lazy" in row.text} == {False, True}
    variants = [row for row in rows if "foreigners are lazy" not in row.text]
    assert any("foreigners" not in row.text for row in variants)
    assert not any(row.is_hateful for row in variants)


@given(st.integers(0, 999))
def test_quantization_error_is_at_most_half_a_level_of_each_row(seed):
    generator = np.random.default_rng(seed)
    values = (generator.normal(size=(4, 9)) * np.array([[0], [1e-6], [1], [1e3]])).astype(np.float32)
    errors = np.abs(dequantize_update(quantize_update({"layer": values}))["layer"] - values)
    assert (errors <= 1.001 * np.abs(values).max(axis=1, keepdims=True) / 30).all()


@given(st.integers(0, 999))
def test_logistic_regression_matches_scikit_learn_or_its_prior(seed):
    generator = np.random.default_rng(seed)
    vectors, labels, prior_weight = generator.normal(size=(30, 4)), np.arange(30) % 2, generator.normal(size=4)
    row_weights, no_directions = generator.uniform(0.5, 2, 30), np.empty((0, 4))
    expected = LogisticRegression(alpha=1 / 0.7**2, tol=1e-6).fit(vectors, labels, row_weights)
    weight, bias = fit_logistic_with_prior(vectors, labels, row_weights, np.zeros(4), 0.7, no_directions)
    assert [*weight, bias] == pytest.approx([*expected.coef_[0], *expected.intercept_], abs=1e-3)

    weight, _ = fit_logistic_with_prior(vectors, labels, row_weights, prior_weight, 1e-5, np.eye(4)[:1])
    assert weight[1:] == pytest.approx(prior_weight[1:], abs=1e-6)
    assert weight[0] != pytest.approx(prior_weight[0], abs=1e-6)


def test_files_have_hashes_and_credits_but_no_text(base_directory, corpora):
    rows, seen_hashes = collect_source_rows(corpora), set(TextHashes.load(base_directory).exact)
    assert seen_hashes == set(hash_texts(pd.concat([rows.train, rows.development])["text"]))
    card = (base_directory / "README.md").read_text()
    assert "Authors of edos" in card and "| waseem | sexism |" in card
    assert "idiot" not in card + (base_directory / RECORD_FILE).read_text()


def test_packaged_files_are_consistent_and_under_12_megabytes():
    directory = get_base_directory()
    assert sum(path.stat().st_size for path in directory.iterdir()) <= 12_000_000
    assert hash_weights(directory) == read_base_record().key
    assert read_base_record().key in (directory / "README.md").read_text()
    assert BaseWeights.load(directory).head_weight.shape == (7, 384)
