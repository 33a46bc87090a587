"""A target's leak-free training, validation and test rows, and the rows that a corpus provides as a source."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from otnn.corpora.catalog import TEST_SUITES, get_dataset_name
from otnn.corpora.corpus import Corpus, hash_to_unit_interval
from otnn.corpora.splitters import (
    HashHoldout,
    Partition,
    Splitter,
    StratifiedHoldout,
    compute_membership_mask,
    has_predefined_split,
    sort_stratified,
)
from otnn.errors import OtnnError
from otnn.text.normalization import hash_near_duplicates


@dataclass(frozen=True)
class _SplitFractions:
    test: float = 0.2
    """Of all rows, if the publisher defines no test set."""
    validation: float = 0.2
    """Of the training and validation rows."""
    source: float = 1.0
    """Of all rows, when the corpus is a source."""


_FRACTIONS_BY_DATASET = {
    "waseem": _SplitFractions(test=0.1, source=0.8),
    "olid": _SplitFractions(validation=0.1),
    "demo-chat": _SplitFractions(test=0.25),
}


@dataclass(frozen=True, eq=False)
class Split:
    train: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame
    removed_count: int
    """The number of rows excluded because their group, or a near-duplicate of their text, is in a later split."""
    held_out_hashes: frozenset[str]
    """`hash_near_duplicates` of the validation and test texts, which a source must not train on either."""


def create_splitter(corpus: Corpus, seed: int) -> Splitter:
    """Return the holdout splitter of `corpus`."""
    if corpus.is_user_corpus:
        return HashHoldout(seed)
    fractions = _get_fractions(corpus)
    return StratifiedHoldout(seed, fractions.test, fractions.validation)


def split_target(corpus: Corpus, size: int | None, seed: int) -> Split:
    """Split `corpus` so that no group, text or near-duplicate is in two splits.

    Args:
        corpus: The target. An OLID level takes its own rows from the split of the joint corpus.
        size: The number of training plus validation rows (of the joint corpus, for OLID); None for all. The test rows
            do not depend on it, and a smaller size selects a subset of a larger one.
        seed: The splitter's seed.

    Raises:
        OtnnError: `size` is too large, a class has no training row, or a split is empty.
    """
    rows = corpus.rows if corpus.joint_rows is None else corpus.joint_rows
    rows = rows.assign(near_duplicate_key=hash_near_duplicates(rows["text"].tolist()))
    partition, leaked_ids = _remove_leaks(create_splitter(corpus, seed).split_rows(rows))
    if size is not None:
        partition = _subsample_partition(partition, size, _get_fractions(corpus).validation, seed, corpus.name)

    def select_corpus_rows(subset: pd.DataFrame) -> pd.DataFrame:
        return corpus.rows[compute_membership_mask(corpus.rows["id"], subset["id"])].reset_index(drop=True)

    held_out_rows = pd.concat([partition.validation, partition.test])
    split = Split(
        train=select_corpus_rows(partition.train),
        validation=select_corpus_rows(partition.validation),
        test=select_corpus_rows(partition.test),
        removed_count=int(compute_membership_mask(leaked_ids, corpus.rows["id"]).sum()),
        held_out_hashes=frozenset(held_out_rows["near_duplicate_key"].tolist()),
    )
    remedy = "Label more rows, or change split.seed." if size is None else "Raise split.size."
    _validate_split(split, corpus, remedy)
    return split


def select_source_rows(corpus: Corpus) -> pd.DataFrame:
    """Return the rows that `corpus` provides as a source. They depend on neither the target nor the seed."""
    source_fraction = _get_fractions(corpus).source
    rows = corpus.rows
    if not corpus.is_user_corpus and has_predefined_split(rows):
        rows = rows[rows["part"] == "train"]
    elif source_fraction < 1:
        sorted_rows = sort_stratified(rows, hash_to_unit_interval(rows["id"], "source"))
        row_count = round(source_fraction * len(rows))
        rows = sorted_rows.iloc[:row_count].sort_index()
    return rows.reset_index(drop=True)


def _get_fractions(corpus: Corpus) -> _SplitFractions:
    if corpus.is_user_corpus:
        return _SplitFractions()
    if corpus.name in TEST_SUITES:
        name = corpus.name
        raise OtnnError(f"{name} is for testing only, not a source or a target. Use `otnn evaluate MODEL {name}`.")
    return _FRACTIONS_BY_DATASET.get(get_dataset_name(corpus.name), _SplitFractions())


def _remove_leaks(partition: Partition) -> tuple[Partition, pd.Series]:
    """Drop the rows whose `near_duplicate_key` or `group` is in a later split. Also return the dropped ids."""
    train, validation, test = partition
    leaks_from_train = _find_leaks(train, pd.concat([validation, test]))
    leaks_from_validation = _find_leaks(validation, test)
    leaked_ids = pd.concat([train["id"][leaks_from_train], validation["id"][leaks_from_validation]])
    return Partition(train[~leaks_from_train], validation[~leaks_from_validation], test), leaked_ids


def _find_leaks(rows: pd.DataFrame, held_out_rows: pd.DataFrame) -> np.ndarray:
    names = rows.columns.intersection(["near_duplicate_key", "group"])
    return np.any([compute_membership_mask(rows[name], held_out_rows[name]) for name in names], axis=0)


def _subsample_partition(
    partition: Partition, size: int, validation_fraction: float, seed: int, corpus_name: str
) -> Partition:
    """Keep stratified prefixes of the training and validation rows, `size` rows in total."""
    train, validation, test = partition
    available_count = len(train) + len(validation)
    if not 0 < size <= available_count:
        raise OtnnError(
            f"split.size is {size:,}, but {corpus_name} has {available_count:,} rows for training and validation. "
            f"Set it to at most {available_count}, or to null for all."
        )
    validation_count = max(round(validation_fraction * size), size - len(train))
    validation_count = min(validation_count, len(validation))

    def select_prefix(rows: pd.DataFrame, row_count: int) -> pd.DataFrame:
        return sort_stratified(rows, hash_to_unit_interval(rows["id"], seed)).iloc[:row_count]

    return Partition(select_prefix(train, size - validation_count), select_prefix(validation, validation_count), test)


def _validate_split(split: Split, corpus: Corpus, remedy: str) -> None:
    training_classes = set(split.train["label"].tolist())
    for class_index, class_name in enumerate(corpus.labels.names):
        if class_index not in training_classes:
            raise OtnnError(f"No training row of {corpus.name} has the class '{class_name}'. {remedy}")
    for split_name, rows in (("validation", split.validation), ("test", split.test)):
        if rows.empty:
            raise OtnnError(f"{corpus.name} has no {split_name} rows. {remedy}")
