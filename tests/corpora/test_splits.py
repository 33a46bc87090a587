from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otnn.corpora.builtin_readers import HATE
from otnn.corpora.corpus import Corpus, complete_rows
from otnn.corpora.splits import create_splitter, select_source_rows, split_target
from otnn.corpora.splitters import HashHoldout
from otnn.corpora.transfer_data import HELD_OUT, TransferData
from otnn.errors import OtnnError
from otnn.text.normalization import hash_near_duplicates


def create_corpus(name, row_count=998, hate_count=433, distinct_count=None, is_user_corpus=False):
    texts = [f"comment {number % (distinct_count or row_count)}" for number in range(row_count)]
    rows = pd.DataFrame({"text": texts, "label": [number < hate_count for number in range(row_count)]})
    return Corpus(name, complete_rows(rows), HATE, is_user_corpus=is_user_corpus)


def get_ids(rows):
    return set(rows["id"])


def test_split_target_stratifies_sizes_of_bose_et_al():
    split = split_target(create_corpus("ethos"), 500, 0)
    counts = [(len(rows), rows["label"].sum()) for rows in (split.train, split.validation, split.test)]
    assert counts == [(400, 174), (100, 43), (200, 87)]


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 10**6), st.integers(20, 499), st.integers(700, 998), st.booleans())
def test_split_target_nests_sizes_without_leaks(seed, size, distinct_count, is_user_corpus):
    corpus = create_corpus("ethos", distinct_count=distinct_count, is_user_corpus=is_user_corpus)
    small, large, full = (split_target(corpus, rows, seed) for rows in (size, 500, None))
    assert (len(large.train), len(large.validation)) == (400, 100)
    assert len(small.train) + len(small.validation) == size
    assert get_ids(small.train) <= get_ids(large.train) <= get_ids(full.train)
    assert get_ids(small.validation) <= get_ids(large.validation) <= get_ids(full.validation)
    assert get_ids(small.test) == get_ids(full.test)
    train, validation, test = (set(rows["text"]) for rows in (full.train, full.validation, full.test))
    assert not (train & validation or train & test or validation & test)
    assert len(full.train) + len(full.validation) + len(full.test) + full.removed_count == 998
    assert small.held_out_hashes == set(hash_near_duplicates([*small.validation["text"], *small.test["text"]]))


def test_split_target_depends_on_seed_not_row_order():
    corpus = create_corpus("ethos")
    reversed_corpus = replace(corpus, rows=corpus.rows[::-1].reset_index(drop=True))
    assert get_ids(split_target(corpus, 500, 0).train) == get_ids(split_target(reversed_corpus, 500, 0).train)
    assert get_ids(split_target(corpus, 500, 0).test) != get_ids(split_target(corpus, 500, 1).test)


@pytest.mark.parametrize("is_user_corpus", [True, False])
def test_near_duplicates_of_held_out_rows_are_removed_and_test_rows_kept(is_user_corpus):
    def create_variants(name, *templates):
        rows = [(template.format(number), number % 2) for template in templates for number in range(200)]
        rows = complete_rows(pd.DataFrame(rows, columns=["text", "label"]))
        return Corpus(name, rows, HATE, is_user_corpus=is_user_corpus)

    def extract_numbers(rows):
        return set(rows["text"].str.extract(r"(\d+)")[0])

    target = create_variants("ethos", "comment {}", "RT @bob: Comment {}!! 😂")
    data = TransferData.split(create_variants("davidson", "comment, {} https://a.example"), target, None, 0)

    train, validation, test = (extract_numbers(data.get_rows(name)) for name in ("train", "validation", "test"))
    assert not (train & validation or train & test or validation & test)
    assert get_ids(data.get_rows("test")) == get_ids(create_splitter(target, 0).split_rows(target.rows).test)
    assert data.removed_count == 400 - len(data.target.rows) > 0
    assert extract_numbers(data.source.rows[data.source.rows["part"] == HELD_OUT]) == validation | test


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_groups_stay_in_one_split_and_train_only_rows_train(seed):
    plain_corpus = create_corpus("mine", 300, 150, is_user_corpus=True)
    numbers = plain_corpus.rows.index
    rows = plain_corpus.rows.assign(group=[f"user {number % 60}" for number in numbers], train_only=numbers % 7 == 0)
    corpus = replace(plain_corpus, rows=rows)

    split_rows = TransferData.split(None, corpus, None, seed).target.rows

    assert split_rows.groupby("group")["part"].nunique().max() == 1
    assert set(split_rows["part"][split_rows["train_only"]]) == {"train"}
    assert get_ids(rows[~rows["train_only"]]) <= get_ids(split_rows)
    assert set(HashHoldout(seed).assign_split_names(rows)[rows["train_only"]]) == {"train"}
    assert corpus.fingerprint != replace(corpus, rows=rows.assign(train_only=False)).fingerprint
    assert corpus.fingerprint != replace(corpus, rows=rows.assign(group="one")).fingerprint


def test_vidgen_uses_only_published_training_rows():
    corpus = create_corpus("vidgen", 900)
    corpus.rows["part"] = ["train", "validation", "test"] * 300
    split = split_target(corpus, None, 0)
    assert (
        get_ids(split.train) | get_ids(split.validation)
        == get_ids(select_source_rows(corpus))
        == get_ids(corpus.rows[::3])
    )
    assert get_ids(split.test) == get_ids(corpus.rows[2::3])


def test_waseem_uses_own_source_and_test_fractions():
    corpus = create_corpus("waseem", 1_000, 250)
    assert select_source_rows(corpus)["label"].value_counts().to_dict() == {0: 600, 1: 200}
    assert len(split_target(corpus, None, 0).test) == 100


def test_split_target_reports_maximum_size():
    with pytest.raises(OtnnError, match="at most 798"):
        split_target(create_corpus("ethos"), 799, 0)
    assert len(split_target(create_corpus("ethos"), 798, 0).train) == 638


def test_split_target_rejects_class_absent_from_training():
    with pytest.raises(OtnnError, match=r"class 'hate'\. Raise split\.size"):
        split_target(create_corpus("ethos", hate_count=10), 20, 0)


def test_hatecheck_is_rejected_as_source_and_target():
    with pytest.raises(OtnnError, match="testing only"):
        select_source_rows(create_corpus("hatecheck"))
    with pytest.raises(OtnnError, match="testing only"):
        split_target(create_corpus("hatecheck"), None, 0)
