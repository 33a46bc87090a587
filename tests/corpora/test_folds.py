from dataclasses import replace

import numpy as np
import synthetic_corpora
from hypothesis import given, settings
from hypothesis import strategies as st

from otnn.corpora.folds import FOLD_COUNT, create_folds
from otnn.corpora.transfer_data import TransferData

CORPUS = synthetic_corpora.create_corpus("small", 200, 2, shares=(0.8, 0.2))


def replace_rows(data, **columns):
    return replace(data, target=replace(data.target, rows=data.target.rows.assign(**columns)))


def collect_validation_positions(folds):
    return np.concatenate([fold.validation_positions for fold in folds]).tolist()


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_folds_validate_each_sampled_row_once_and_never_train_on_its_group(seed):
    generator = np.random.default_rng(seed)
    rows = CORPUS.rows.assign(
        group=generator.choice(["", *(f"author{index}" for index in range(80))], len(CORPUS.rows)),
        train_only=generator.random(len(CORPUS.rows)) < 0.3,
    )
    data = TransferData.split(None, replace(CORPUS, rows=rows), None, seed)
    rows, folds = data.labeled_rows, create_folds(data, seed)

    assert len(folds) == FOLD_COUNT
    assert sorted(collect_validation_positions(folds)) == np.flatnonzero(~rows["train_only"]).tolist()
    assert rows.iloc[folds[0].validation_positions].equals(data.get_rows("validation"))
    assert rows.iloc[folds[0].train_positions].equals(data.get_rows("train"))
    for fold in folds:
        train, validation = rows.iloc[fold.train_positions], rows.iloc[fold.validation_positions]
        assert not set(train["id"]) & set(validation["id"])
        assert set(train["group"]) & set(validation["group"]) <= {""}
        assert train["train_only"].any()


def test_near_duplicates_share_a_fold():
    data = TransferData.split(None, CORPUS, None, 0)
    texts = data.target.rows["text"].tolist()
    texts[40:80] = [f"RT @someone: {text}!" for text in texts[:40]]
    for fold in create_folds(replace_rows(data, text=texts), 0):
        is_held_out = np.isin(np.arange(80), fold.validation_positions)
        assert is_held_out[:40].tolist() == is_held_out[40:].tolist()


def test_texts_that_the_source_trains_on_are_not_validated():
    source = replace(CORPUS, name="source", rows=CORPUS.rows.iloc[::2])
    data = TransferData.split(source, CORPUS, None, 0)
    validated_rows = data.labeled_rows.iloc[collect_validation_positions(create_folds(data, 0))]
    source_texts = set(data.source.rows["text"][data.source.rows["part"] == "train"])
    assert set(validated_rows["text"]) == set(data.labeled_rows["text"]) - source_texts


def test_no_folds_if_one_would_lack_a_class():
    data = TransferData.split(None, CORPUS, None, 0)
    assert create_folds(replace_rows(data, label=(data.target.rows.index == 0).astype(int)), 0) == []
    assert create_folds(replace_rows(data, train_only=data.target.rows["part"] == "train"), 0) == []
