"""Reduction of a file's rows to one row for each text, by majority."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import pandas as pd

from otnn.corpora.corpus import add_text_hashes
from otnn.corpora.label_sides import LabelSides
from otnn.errors import OtnnError

SPLIT_RANKS = {"": 0, "train": 1, "validation": 2, "test": 3}
"""Where rows that belong together are in different splits, the highest rank takes precedence."""


@dataclass(frozen=True)
class VoteCounts:
    ignored_count: int = 0
    """Rows dropped for an ignored label."""
    merged_count: int = 0
    """Rows merged into another row with the same text."""
    tie_count: int = 0
    """Texts left out because no class has the most votes."""

    def describe_votes(self) -> str:
        return f"{self.merged_count:,} repeats of a text merged by majority; {self.tie_count:,} tied texts left out"


def merge_votes(
    rows: pd.DataFrame, sides: LabelSides, get_class: Callable[[str], Hashable]
) -> tuple[pd.DataFrame, VoteCounts]:
    """Drop the ignored rows, then keep one row for each text. The result does not depend on the order of `rows`.

    Args:
        rows: `LabeledFile.rows`, or its `text` and `label`. Any other column holds strings or booleans.
        sides: Resolves a cell to one label, or to none.
        get_class: Returns a label's class. Votes are counted by class, so two harmful labels add up.

    Returns:
        The rows in their original order, with the column `key` added and one string as `label`; and the counts.

    Raises:
        OtnnError: No row remains.
    """
    labels_by_cell = {cell: sides.resolve_cell(cell) for cell in set(rows["label"])}
    labels = pd.Series([labels_by_cell[cell] for cell in rows["label"]], rows.index, "str")
    votes = add_text_hashes(rows.assign(label=labels)[labels != ""])

    is_repeated = votes["key"].duplicated(keep=False)
    repeated_votes = votes[is_repeated]
    elected_rows = _elect_rows(repeated_votes, get_class)
    merged_rows = pd.concat([votes[~is_repeated], elected_rows]).sort_index()
    counts = VoteCounts(
        ignored_count=len(rows) - len(votes),
        merged_count=int(repeated_votes["key"].isin(elected_rows["key"]).sum()) - len(elected_rows),
        tie_count=repeated_votes["key"].nunique() - len(elected_rows),
    )
    if merged_rows.empty:
        raise OtnnError(
            f"No row remains: {counts.ignored_count:,} have an ignored label, "
            f"and the votes on {counts.tie_count:,} texts are tied."
        )
    return merged_rows, counts


def _elect_rows(votes: pd.DataFrame, get_class: Callable[[str], Hashable]) -> pd.DataFrame:
    """Return, for each text that has one leading class, a row with the most frequent label of that class."""
    if votes.empty:
        return votes
    classes = votes["label"].map({label: get_class(label) for label in votes["label"].unique()}).rename(None)
    class_counts = classes.groupby([votes["key"], classes]).transform("size")
    is_leading = class_counts == class_counts.groupby(votes["key"]).transform("max")
    leading_class_counts = classes.where(is_leading).groupby(votes["key"]).transform("nunique")

    winning_votes = votes[is_leading & (leading_class_counts == 1)].sort_values(list(votes.columns), ascending=False)
    label_counts = winning_votes.groupby(["key", "label"])["label"].transform("size")
    elected_rows = winning_votes.loc[label_counts.groupby(winning_votes["key"]).idxmax()]
    if "part" in votes:
        top_ranks = votes["part"].map(SPLIT_RANKS).groupby(votes["key"]).max()
        elected_rows["part"] = elected_rows["key"].map(top_ranks).map(dict(enumerate(SPLIT_RANKS))).astype("str")
    return elected_rows
