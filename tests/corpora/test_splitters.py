import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otnn.corpora.corpus import complete_rows
from otnn.corpora.splitters import GroupKFold, HashHoldout, StratifiedHoldout
from otnn.errors import OtnnError

SEEDS = st.integers(0, 10**6)
CLASS_SIZES = st.lists(st.integers(30, 150), min_size=2, max_size=4)
FEW_EXAMPLES = settings(max_examples=15)
all_splitters = pytest.mark.parametrize("splitter_class", [StratifiedHoldout, HashHoldout, GroupKFold])


def create_rows(class_sizes, duplicate_count=0):
    """Return rows with distinct texts, followed by a copy of the first `duplicate_count`."""
    pairs = [(f"text {label} {index}", label) for label, size in enumerate(class_sizes) for index in range(size)]
    return complete_rows(pd.DataFrame(pairs + pairs[:duplicate_count], columns=["text", "label"]))


def collect_values(partition, column="id"):
    return [set(rows[column]) for rows in partition]


@all_splitters
@FEW_EXAMPLES
@given(SEEDS, CLASS_SIZES)
def test_splitter_assigns_each_row_exactly_once(splitter_class, seed, class_sizes):
    rows = create_rows(class_sizes, duplicate_count=20)
    partition = splitter_class(seed).split_rows(rows)
    pd.testing.assert_frame_equal(pd.concat(partition).sort_index(), rows)


@all_splitters
@FEW_EXAMPLES
@given(SEEDS, CLASS_SIZES)
def test_splitter_is_determined_by_seed(splitter_class, seed, class_sizes):
    rows = create_rows(class_sizes)
    first, second, other = (collect_values(splitter_class(value).split_rows(rows)) for value in (seed, seed, seed + 1))
    assert first == second
    assert first != other


@all_splitters
@FEW_EXAMPLES
@given(SEEDS, CLASS_SIZES)
def test_splitter_keeps_duplicates_out_of_both_train_and_validation(splitter_class, seed, class_sizes):
    partition = splitter_class(seed).split_rows(create_rows(class_sizes, duplicate_count=40))
    assert set(partition.train["key"]).isdisjoint(partition.validation["key"])


@FEW_EXAMPLES
@given(SEEDS, CLASS_SIZES, st.floats(0.1, 0.4), st.floats(0.1, 0.4))
def test_stratified_holdout_preserves_fractions_and_class_proportions(
    seed, class_sizes, test_fraction, validation_fraction
):
    rows = create_rows(class_sizes)
    partition = StratifiedHoldout(seed, test_fraction, validation_fraction).split_rows(rows)
    assert len(partition.test) == round(test_fraction * len(rows))
    assert len(partition.validation) == round(validation_fraction * (len(rows) - len(partition.test)))
    for subset in partition:
        expected_counts = np.array(class_sizes) * len(subset) / len(rows)
        assert np.bincount(subset["label"]) == pytest.approx(expected_counts, abs=2)


@FEW_EXAMPLES
@given(SEEDS, CLASS_SIZES)
def test_hash_holdout_is_stable_under_subsetting_reordering_and_relabeling(seed, class_sizes):
    rows = create_rows(class_sizes)
    changed_rows = rows.sample(frac=0.5, random_state=seed).assign(label=0).reset_index(drop=True)
    expected = [ids & set(changed_rows["id"]) for ids in collect_values(HashHoldout(seed).split_rows(rows))]
    assert collect_values(HashHoldout(seed).split_rows(changed_rows)) == expected


def test_hash_holdout_approximates_60_20_20():
    partition = HashHoldout(0).split_rows(create_rows([2_500, 2_500]))
    assert [len(rows) / 5_000 for rows in partition] == pytest.approx([0.6, 0.2, 0.2], abs=0.02)


@FEW_EXAMPLES
@given(SEEDS)
def test_hash_holdout_keeps_complete_predefined_split(seed):
    rows = create_rows([30, 30]).assign(part=["train", "validation", "test"] * 20)
    assert collect_values(HashHoldout(seed).split_rows(rows), "part") == [{"train"}, {"validation"}, {"test"}]


@FEW_EXAMPLES
@given(SEEDS, CLASS_SIZES, st.integers(2, 5))
def test_group_k_fold_validates_each_row_once_with_class_proportions(seed, class_sizes, fold_count):
    rows = create_rows(class_sizes)
    folds = [GroupKFold(seed, fold_count, index).split_rows(rows).validation for index in range(fold_count)]
    assert sorted(pd.concat(folds)["id"]) == sorted(rows["id"])
    for fold in folds:
        assert np.bincount(fold["label"]) == pytest.approx(np.array(class_sizes) / fold_count, abs=1)


def test_group_k_fold_counts_distinct_texts_of_smallest_class():
    with pytest.raises(OtnnError, match="at least 5 different texts; the smallest has 4"):
        GroupKFold(0).split_rows(create_rows([4, 30], duplicate_count=4))


def test_group_k_fold_rejects_fold_index_out_of_range():
    with pytest.raises(ValueError, match="fold_count=5; got 5"):
        GroupKFold(0, fold_index=5)
