"""Cross-validation folds over a target's training and validation rows."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from otnn.corpora.base_corpus import is_base
from otnn.corpora.transfer_data import TransferData
from otnn.text.normalization import hash_near_duplicates

FOLD_COUNT = 3
_NO_FOLD = -1


class Fold(NamedTuple):
    """Positions in `TransferData.labeled_rows`."""

    train_positions: np.ndarray
    validation_positions: np.ndarray


def create_folds(data: TransferData, seed: int) -> list[Fold]:
    """Return `FOLD_COUNT` folds, or none if there are too few rows for each to train on every class.

    The first fold validates on the validation rows, so it is the holdout split. The others divide the training rows.
    Near-duplicates and rows of one group share a fold. A train-only row is in none, and neither is a row whose text is
    among the source's training rows.
    """
    rows = data.labeled_rows
    labels = rows["label"].to_numpy()
    text_hashes = hash_near_duplicates(rows["text"].tolist())
    clusters = _find_clusters(text_hashes, rows.get("group"))
    is_validation = (rows["part"] == "validation").to_numpy()
    is_eligible = ~is_validation & ~_find_source_texts(data, text_hashes)
    if "train_only" in rows:
        is_eligible &= ~rows["train_only"].to_numpy(bool)
    if len(np.unique(clusters[is_eligible])) < FOLD_COUNT:
        return []

    fold_indices = np.where(is_validation, 0, _NO_FOLD)
    fold_indices[is_eligible] = 1 + _assign_stratified(labels[is_eligible], clusters[is_eligible], seed)
    folds = [Fold(np.flatnonzero(~is_validation), np.flatnonzero(is_validation))]
    for fold_index in range(1, FOLD_COUNT):
        is_held_out = fold_indices == fold_index
        folds.append(Fold(np.flatnonzero(~np.isin(clusters, clusters[is_held_out])), np.flatnonzero(is_held_out)))
    class_count = len(data.target.labels.names)
    is_usable = all(
        len(np.unique(labels[fold.train_positions])) == class_count and len(fold.validation_positions) for fold in folds
    )
    return folds if is_usable else []


def _find_clusters(text_hashes: list[str], groups: pd.Series | None) -> np.ndarray:
    """Return a number for each row, which is equal for rows that a chain of shared texts and groups connects."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    text_nodes, distinct_hashes = pd.factorize(pd.Series(text_hashes))
    if groups is None:
        return text_nodes
    has_group = (groups != "").to_numpy()
    group_nodes, distinct_groups = pd.factorize(groups[has_group])
    node_count = len(distinct_hashes) + len(distinct_groups)
    edges = (text_nodes[has_group], len(distinct_hashes) + group_nodes)
    graph = coo_array((np.ones(len(group_nodes)), edges), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1][text_nodes]


def _find_source_texts(data: TransferData, text_hashes: list[str]) -> np.ndarray:
    if data.source is None:
        return np.zeros(len(text_hashes), bool)
    source_rows = data.source.rows
    if is_base(data.source):
        source_hashes = set(source_rows["near_duplicate_key"].tolist())
    else:
        source_hashes = set(hash_near_duplicates(source_rows["text"][source_rows["part"] == "train"].tolist()))
    return np.array([text_hash in source_hashes for text_hash in text_hashes], bool)


def _assign_stratified(labels: np.ndarray, clusters: np.ndarray, seed: int) -> np.ndarray:
    """Return each row's part, of `FOLD_COUNT` - 1 parts with similar class counts."""
    from sklearn.model_selection import StratifiedGroupKFold

    parts = np.zeros(len(labels), np.int64)
    if np.bincount(labels).max() < FOLD_COUNT - 1:
        return parts
    k_fold = StratifiedGroupKFold(FOLD_COUNT - 1, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # A class may have a single sampled row.
        for part_index, (_, positions) in enumerate(k_fold.split(labels, labels, clusters)):
            parts[positions] = part_index
    return parts
