"""Splitters: seeded assignments of rows to training, validation and test."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, override

import numpy as np
import pandas as pd

from otnn.corpora.corpus import hash_to_unit_interval
from otnn.errors import OtnnError
from otnn.text.normalization import hash_near_duplicates


class Partition(NamedTuple):
    """Disjoint subsets of a corpus's rows, with their original index."""

    train: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame


class Splitter(ABC):
    @abstractmethod
    def split_rows(self, rows: pd.DataFrame) -> Partition:
        """Partition `rows`, which have the columns of `Corpus.rows` and a unique index. The result is deterministic."""


@dataclass(frozen=True)
class StratifiedHoldout(Splitter):
    """The split of built-in corpora: by hash rank within each class, so every subset has the class proportions.

    A publisher's test set is kept. The validation rows are then sampled from the publisher's training rows, and the
    publisher's validation rows are not used.
    """

    seed: int
    test_fraction: float = 0.2
    """Of all rows, if the publisher defines no test set."""
    validation_fraction: float = 0.2
    """Of the training and validation rows."""

    @override
    def split_rows(self, rows: pd.DataFrame) -> Partition:
        sort_keys = hash_to_unit_interval(rows["id"], self.seed)
        if has_predefined_split(rows):
            test = rows[rows["part"] == "test"]
            remaining_rows = rows[rows["part"] == "train"]
        else:
            sorted_rows = sort_stratified(rows, sort_keys)
            test_count = round(self.test_fraction * len(rows))
            test = sorted_rows.iloc[:test_count]
            remaining_rows = sorted_rows.iloc[test_count:]
        validation_count = round(self.validation_fraction * len(remaining_rows))
        sampled_rows = sort_stratified(remaining_rows, sort_keys).iloc[:validation_count]
        # Duplicates of a sampled text also validate, so leak removal drops none of them from training.
        is_validation = compute_membership_mask(remaining_rows["key"], sampled_rows["key"])
        return Partition(remaining_rows[~is_validation], remaining_rows[is_validation], test)


@dataclass(frozen=True)
class HashHoldout(Splitter):
    """The split of user corpora: 60/20/20 by the hash of a row's group or text, so it is stable as the corpus changes.

    A row's predefined split is kept, except that training rows supply any split that no row names. A `train_only`
    row always trains.
    """

    seed: int

    @override
    def split_rows(self, rows: pd.DataFrame) -> Partition:
        split_names = self.assign_split_names(rows)
        return Partition(*(rows[split_names == name] for name in Partition._fields))

    def assign_split_names(self, rows: pd.DataFrame) -> pd.Series:
        """Return "train", "validation" or "test" for each of `rows`."""
        split_keys = next(rows[name] for name in ("split_key", "group", "key") if name in rows)
        positions = hash_to_unit_interval(split_keys, f"part {self.seed}")
        hashed_names = np.select([positions < 0.6, positions < 0.8], ["train", "validation"], "test")
        hashed_splits = pd.Series(hashed_names, index=rows.index)
        predefined_splits = rows["part"]
        supplies_missing_split = (predefined_splits == "train") & ~hashed_splits.isin(predefined_splits.unique())
        uses_hash = (predefined_splits == "") | supplies_missing_split
        split_names = hashed_splits.where(uses_hash, predefined_splits)
        return split_names.mask(rows["train_only"], "train") if "train_only" in rows else split_names


@dataclass(frozen=True)
class GroupKFold(Splitter):
    """One fold of a stratified k-fold that keeps near-duplicate texts together. It has no test rows."""

    seed: int
    fold_count: int = 5
    fold_index: int = 0
    """The fold that validates."""

    def __post_init__(self) -> None:
        if not 0 <= self.fold_index < self.fold_count:
            raise ValueError(f"fold_index must be >= 0 and < fold_count={self.fold_count}; got {self.fold_index}.")

    @override
    def split_rows(self, rows: pd.DataFrame) -> Partition:
        from sklearn.model_selection import StratifiedGroupKFold

        text_hashes = pd.Series(hash_near_duplicates(rows["text"].tolist()), rows.index)
        min_text_count = text_hashes.groupby(rows["label"]).nunique().min()
        if min_text_count < self.fold_count:
            raise OtnnError(
                f"Each class needs at least {self.fold_count} different texts; the smallest has {min_text_count}."
            )
        k_fold = StratifiedGroupKFold(self.fold_count, shuffle=True, random_state=self.seed)
        folds = k_fold.split(rows, rows["label"], text_hashes)
        train_positions, validation_positions = next(islice(folds, self.fold_index, None))
        return Partition(rows.iloc[train_positions], rows.iloc[validation_positions], rows.iloc[:0])


def has_predefined_split(rows: pd.DataFrame) -> bool:
    return bool((rows["part"] != "").any())


def sort_stratified(rows: pd.DataFrame, sort_keys: pd.Series) -> pd.DataFrame:
    """Sort `rows` so that every prefix has the class proportions.

    The i-th of a class's N rows, ranked by `sort_keys`, gets the position (i - 1/2) / N.
    """
    sort_keys = sort_keys.loc[rows.index]
    keys_by_class = sort_keys.groupby(rows["label"])
    positions = (keys_by_class.rank(method="first") - 0.5) / keys_by_class.transform("size")
    return rows.iloc[np.lexsort((sort_keys, positions))]


def compute_membership_mask(values: pd.Series, members: pd.Series) -> np.ndarray:
    """Compute `values.isin(members)`, which is many times slower on pandas' string dtype."""
    member_set = set(members.tolist())
    return np.array([value in member_set for value in values.tolist()], dtype=bool)
