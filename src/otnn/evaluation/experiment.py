"""The measurements of a grid of runs: the input of the report's tables, and the content of a published record."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, InstanceOf

from otnn.core.metrics import Scores
from otnn.inference.provenance import CorpusMetadata, DataMetadata, HardwareInfo
from otnn.storage.records import Record

type SplitName = Literal["validation", "test"]

MEAN_OVER_PAIRS = "mean"
"""The `pair` of a `PairedGain` that is averaged over all pairs."""


class RunPredictions(NamedTuple):
    """One run's output on the rows of one split."""

    labels: np.ndarray
    predictions: np.ndarray
    probabilities: np.ndarray


class ValidationCurve(NamedTuple):
    pair: str
    entry_name: str
    seed: int
    points: list[tuple[int, float]]
    """The step and the validation loss at each validation."""


class McNemarResult(Record):
    p_value: float = Field(alias="p")
    correct_count_difference: int = Field(alias="gain")
    """The run's number of correct test rows minus the baseline's."""


class RunResult(Record):
    """The scores of one seed's run."""

    seed: int
    key: str
    test: Scores
    validation: Scores
    class_f1: list[float]
    is_collapsed: bool = Field(alias="collapsed")
    """Whether all validation rows, or all test rows, got the same class."""
    step_count: int = Field(alias="steps")
    train_seconds: float | None
    epoch_seconds: float | None
    hardware: HardwareInfo
    commit: str
    mcnemar: McNemarResult | None = None
    """The test against the baseline's run of the same seed."""

    def get_scores(self, split_name: SplitName) -> Scores:
        return self.test if split_name == "test" else self.validation


class EntryResult(Record):
    """The finished runs of one entry of `methods` on one pair."""

    source: str
    target: str
    name: str
    method: str
    role: str
    base_name: str = Field(alias="base")
    varied_settings: dict[str, Any] = Field(alias="varied")
    split_path: str = Field(alias="split")
    test_rows_hash: str = Field(alias="test_rows")
    """A hash of the test rows' ids. It differs between a pair's entries only if one sets its own `split.seed`."""
    class_names: list[str] = Field(alias="classes")
    constant_scores: dict[str, Scores] = Field(alias="constant")
    """By split name. Read them with `get_constant_score`."""
    fold_count: int = Field(0, alias="folds")
    """If not 0, the validation scores are out-of-fold."""
    settings: dict[str, Any]
    encoder_revisions: dict[str, str] = Field(alias="encoders")
    runs: list[RunResult]
    intervals: dict[str, tuple[float, float]] = Field({})
    """The interval of the mean test score over seeds, by score name."""
    run_predictions: list[InstanceOf[RunPredictions]] = Field([], exclude=True, repr=False)
    """In the order of `runs`. They are not stored, so the list is empty in a published record."""

    @property
    def pair(self) -> str:
        return f"{self.source}-to-{self.target}"

    @property
    def path(self) -> str:
        """The entry's unique name in the experiment, and its directory under `build/runs` and `build/tune`."""
        return f"{self.pair}/{self.name}"

    @property
    def seeds(self) -> list[int]:
        return [run.seed for run in self.runs]

    @property
    def is_constant(self) -> bool:
        return self.method == "constant"

    @property
    def collapsed_count(self) -> int:
        return sum(run.is_collapsed for run in self.runs)

    def get_constant_score(self, score_name: str, split_name: SplitName) -> float | None:
        """Return the best score of a constant prediction on the entry's rows.

        An early record has only the scores of always predicting the positive class. The two classes' F1 follow from it.
        """
        scores = self.constant_scores[split_name]
        if score_name != "macro_f1" or len(self.class_names) > 2:
            return scores.get(score_name)
        positive_f1 = scores["f1"] or 0.0
        negative_fraction = 1 - positive_f1 / (2 - positive_f1)
        return max(positive_f1, 2 * negative_fraction / (1 + negative_fraction)) / 2


class StudySummary(Record):
    """The outcome of a study. The fields are those of `StudyRecord`, with the trials reduced to counts."""

    objective: str
    best_trial_number: int | None = Field(alias="best")
    win_rate: float | None = Field(alias="wins")
    selected_values: dict[str, Any] = Field(alias="values")
    trial_counts: dict[str, int] = Field(alias="trials")
    """By trial state."""


class UnfinishedRuns(Record):
    """The runs that were skipped, or that failed, for one reason."""

    status: str
    reason: str
    run_count: int = Field(alias="runs")
    pairs: list[str]
    entry_names: list[str] = Field(alias="names")


class IntervalEstimate(NamedTuple):
    value: float
    low: float
    high: float


class PairedGain(Record):
    """The reference entry's scores minus those of another entry, on one pair."""

    reference_name: str = Field(alias="of")
    compared_name: str = Field(alias="over")
    pair: str
    f1: IntervalEstimate
    macro_f1: IntervalEstimate


class Experiment(Record):
    """Everything that was measured on one grid."""

    entries: list[EntryResult]
    splits: dict[str, DataMetadata]
    """By `EntryResult.split_path`."""
    studies: dict[str, StudySummary]
    """By `EntryResult.path`."""
    unfinished: list[UnfinishedRuns]
    gains: list[PairedGain] = Field([])
    hatecheck_accuracies: dict[str, dict[str, float]] = Field({}, alias="hatecheck")
    """By run path, then by group of test cases."""

    def select_entries(self, role: str) -> list[EntryResult]:
        return [entry for entry in self.entries if entry.role == role]

    @property
    def main_entries(self) -> list[EntryResult]:
        return self.select_entries("main")

    @property
    def corpora(self) -> dict[str, CorpusMetadata]:
        """The metadata of each source and target, by corpus name."""
        corpora = (corpus for split in self.splits.values() for corpus in (split.source, split.target))
        return {corpus.name: corpus for corpus in corpora if corpus}


def group_by_pair(entries: Iterable[EntryResult]) -> dict[str, list[EntryResult]]:
    entries_by_pair: dict[str, list[EntryResult]] = {}
    for entry in entries:
        entries_by_pair.setdefault(entry.pair, []).append(entry)
    return entries_by_pair


def remove_duplicates[T: Hashable](items: Iterable[T]) -> list[T]:
    """Return the first occurrence of each item, in order."""
    return list(dict.fromkeys(items))
