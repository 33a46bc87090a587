"""Merging new rows into a user corpus, such that no stored row changes its split."""

from typing import NamedTuple

import pandas as pd

from otnn.corpora.corpus import resolve_split_columns
from otnn.corpora.splitters import HashHoldout
from otnn.corpora.votes import SPLIT_RANKS
from otnn.tabular.escaping import unescape_csv_formula
from otnn.text.normalization import hash_texts

_OPTIONAL_DEFAULTS = {"train_only": False, "group": "", "split_key": ""}


class AppendResult(NamedTuple):
    rows: pd.DataFrame
    new_count: int
    """The added rows whose text was not stored."""
    replaced_count: int
    """The stored rows that an added row replaced."""
    overruled_count: int
    """The added rows whose split column names another split than the one that their text or group is in."""


def append_rows(stored_rows: pd.DataFrame, added_rows: pd.DataFrame, seed: int) -> AppendResult:
    """Return the union of the rows, in which an added row replaces the stored rows with its text.

    A replacing row inherits the split, the `train_only` status and the group, and any kept value that it lacks. A new
    row takes the split of its group, if that has a stored row that was sampled at random.

    Args:
        stored_rows: `StoredCorpus.rows`.
        added_rows: Rows with the same columns, one for each text.
        seed: The seed of the split. Any other seed gives a stable split too, unless the stored rows of a text or
            group are in several splits, or a split column names a split that the hash supplied before.
    """
    stored, added = _align_columns(stored_rows, added_rows)
    stored["split_name"] = _assign_split_names(stored, seed)
    stored["split_key"] = _get_split_keys(stored)
    stored = stored.sort_values("split_name", key=lambda names: names.map(SPLIT_RANKS), kind="stable")

    stored_keys = _hash_unescaped_texts(stored)
    predecessors = stored.set_index(stored_keys)
    predecessors = predecessors[~predecessors.index.duplicated(keep="last")]
    is_relabeled = added["key"].isin(predecessors.index)
    relabeled = _inherit_values(added[is_relabeled], predecessors)
    is_replaced = stored_keys.isin(added["key"])
    previous = pd.concat([stored[~is_replaced], relabeled], ignore_index=True)
    new = _join_stored_groups(added[~is_relabeled], previous)

    rows = pd.concat([previous, new], ignore_index=True)
    # Rows named "train" supply the splits that no row names, so naming one would move them back to training.
    has_moved = (rows["split_name"] != "") & (rows["split_name"] != _assign_split_names(rows, seed))
    rows["part"] = rows["part"].mask(has_moved, rows["split_name"])

    inheritors = pd.concat([relabeled, new]).sort_index()
    is_overruled = (added["part"] != "") & (inheritors["split_name"] != "")
    is_overruled &= (added["part"] != inheritors["split_name"]) & (added["part"] != inheritors["part"])
    rows = drop_unused_columns(rows.drop(columns="split_name"))
    return AppendResult(rows, len(new), int(is_replaced.sum()), int(is_overruled.sum()))


def drop_unused_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop each optional column that has only its default, after clearing the split keys that equal theirs."""
    if "split_key" in rows:
        is_default = rows["split_key"] == _get_split_keys(rows.assign(split_key=""))
        rows = rows.assign(split_key=rows["split_key"].mask(is_default, ""))
    unused_names = [name for name, value in _OPTIONAL_DEFAULTS.items() if name in rows and (rows[name] == value).all()]
    return rows.drop(columns=unused_names)


def _align_columns(*tables: pd.DataFrame) -> list[pd.DataFrame]:
    defaults = {name: "" for table in tables for name in table} | _OPTIONAL_DEFAULTS
    return [
        table.assign(**{name: value for name, value in defaults.items() if name not in table})[list(defaults)]
        for table in tables
    ]


def _get_split_keys(rows: pd.DataFrame) -> pd.Series:
    return resolve_split_columns(rows)["split_key"]


def _assign_split_names(rows: pd.DataFrame, seed: int) -> pd.Series:
    return HashHoldout(seed).assign_split_names(resolve_split_columns(rows))


def _hash_unescaped_texts(rows: pd.DataFrame) -> pd.Series:
    """Return the keys by which added rows match. Format 1 stored texts with the apostrophe of the formula guard."""
    keys = rows["key"].copy()
    has_apostrophe = rows["text"].str.startswith("'")
    keys[has_apostrophe] = hash_texts(map(unescape_csv_formula, rows["text"][has_apostrophe]))
    return keys


def _inherit_values(rows: pd.DataFrame, predecessors: pd.DataFrame) -> pd.DataFrame:
    """Merge each of `rows` with the row of `predecessors`, which is indexed by key, that it replaces."""
    inherited = predecessors.loc[rows["key"]].set_axis(rows.index)
    inherited["group"] = inherited["group"].mask(inherited["group"] == "", rows["group"])
    for name in rows.columns.difference(["part", *_OPTIONAL_DEFAULTS]):
        inherited[name] = rows[name].mask(rows[name] == "", inherited[name])
    return inherited


def _join_stored_groups(rows: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """Give `rows` the split of their group in `stored`. `split_name` stays empty for the other rows."""
    members = stored[(stored["group"] != "") & ~stored["train_only"]]
    members = members.sort_values("split_name", key=lambda names: names.map(SPLIT_RANKS), kind="stable")
    representatives = members.drop_duplicates("group", keep="last").set_index("group")
    rows = rows.assign(split_name="")
    has_stored_group = rows["group"].isin(representatives.index) & ~rows["train_only"]
    for name in ("part", "split_key", "split_name"):
        rows.loc[has_stored_group, name] = representatives[name].loc[rows["group"][has_stored_group]].tolist()
    return rows
