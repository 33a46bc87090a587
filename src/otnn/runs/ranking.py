"""The rule that chooses a target's challenger. It reads validation rows only."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING

from otnn.core.metrics import compute_macro_f1
from otnn.runs.directory import Run

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Candidate:
    """The runs of one source and one entry of `methods`, which compete for a target's registered model."""

    source: str
    name: str
    family: str
    runs: list[Run]
    """One for each finished seed. The first is the one that is registered."""
    _scores_by_row_ids: dict[frozenset[str], float] = field(default_factory=dict, repr=False)

    @cached_property
    def row_ids(self) -> frozenset[str]:
        """The ids of its validation rows. Out-of-fold predictions cover more rows than a holdout does."""
        return frozenset(self._validation_tables[0]["id"])

    @cached_property
    def _validation_tables(self) -> "list[pd.DataFrame]":
        return [run.read_scored_rows("validation") for run in self.runs]

    def score_shared_rows(self, row_ids: frozenset[str]) -> float:
        """Return the mean macro-F1 over seeds on its validation rows in `row_ids`, or on all of them if none is."""
        if row_ids not in self._scores_by_row_ids:
            shared_ids = self.row_ids & row_ids or self.row_ids
            class_count = len(self.runs[0].record.labels.names)
            tables = [table[table["id"].isin(shared_ids)] for table in self._validation_tables]
            self._scores_by_row_ids[row_ids] = fmean(
                compute_macro_f1(table["label"].to_numpy(), table["prediction"].to_numpy(), class_count)
                for table in tables
            )
        return self._scores_by_row_ids[row_ids]


def sort_candidates(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return the candidates whose first run has not collapsed, best first, without repeating a run.

    Each two are compared on the validation rows that they share. The order is by the number of comparisons won, then by
    the score on all of a candidate's own rows. If all have the same rows, that is the order of their scores.
    """
    candidates_by_key: dict[str, Candidate] = {}
    for candidate in candidates:
        if not candidate.runs[0].record.is_collapsed:
            candidates_by_key.setdefault(candidate.runs[0].key, candidate)
    eligible = list(candidates_by_key.values())

    def compute_sort_key(candidate: Candidate) -> tuple[int, float]:
        win_count = sum(
            candidate.score_shared_rows(other.row_ids) > other.score_shared_rows(candidate.row_ids)
            for other in eligible
        )
        return win_count, candidate.score_shared_rows(candidate.row_ids)

    return sorted(eligible, key=compute_sort_key, reverse=True)
