"""Each target's challenger: its scores, and its paired differences from the runner-up and the champion."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from otnn.core.bootstrap import compute_percentile_interval
from otnn.core.estimates import INTERVAL_LEVEL, collect_intervals
from otnn.core.metrics import Scores, compute_macro_f1
from otnn.evaluation.experiment import IntervalEstimate, RunPredictions, SplitName
from otnn.evaluation.predictions import convert_scored_rows, read_predictions
from otnn.evaluation.significance import estimate_mean_intervals, resample_scores
from otnn.runs.directory import Run
from otnn.runs.index import RunIndex
from otnn.runs.ranking import Candidate
from otnn.runs.scores import read_split_scores

_SPLIT_NAMES: tuple[SplitName, ...] = ("validation", "test")


class SplitEstimate(NamedTuple):
    """One run's scores on one split, with intervals."""

    row_count: int
    scores: Scores
    class_scores: dict[str, Scores]
    constant_scores: Scores


class PairedDifference(NamedTuple):
    """The challenger's macro-F1 minus another model's, on the rows of one split that both have scored."""

    split_name: SplitName
    row_count: int
    macro_f1: IntervalEstimate


class CandidateScores(NamedTuple):
    candidate: Candidate
    scores_by_seed: list[Scores]
    """On all of its own validation rows."""
    intervals: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Selection:
    target: str
    ranking: list[CandidateScores]
    """The challenger is first."""
    collapsed_keys: frozenset[str]
    """The runs that would be in `ranking` if they had not collapsed."""
    estimates: dict[SplitName, SplitEstimate]
    """Of the challenger's first seed, which is the registered model."""
    runner_up_differences: list[PairedDifference]
    """Of the means over seeds, which the ranking compares."""
    champion_key: str | None
    champion_run: Run | None
    """None if there is no champion, or if its run directory is not checked out."""
    champion_differences: list[PairedDifference]

    @property
    def challenger(self) -> Candidate:
        return self.ranking[0].candidate


def describe_selections(run_index: RunIndex, champion_directories: Mapping[str, Path]) -> dict[str, Selection | None]:
    """Return each target's selection, or None if it has no challenger. `champion_directories` is by target."""
    return {
        target: _describe_selection(run_index, target, champion_directories.get(target)) for target in run_index.targets
    }


def _describe_selection(run_index: RunIndex, target: str, champion_directory: Path | None) -> Selection | None:
    candidates = run_index.list_candidates(target)
    if not candidates:
        return None
    challenger_runs = candidates[0].runs
    competing_runs = [run_index.get_run(entry) for entry in run_index.finished if entry.family]
    champion_run = Run(champion_directory) if champion_directory and champion_directory.is_dir() else None
    return Selection(
        target=target,
        ranking=[_score_candidate(candidate) for candidate in candidates],
        collapsed_keys=frozenset(run.key for run in competing_runs if run.record.is_collapsed),
        estimates={split_name: _estimate_split(challenger_runs[0], split_name) for split_name in _SPLIT_NAMES},
        runner_up_differences=_compare_runs(challenger_runs, candidates[1].runs) if len(candidates) > 1 else [],
        champion_key=champion_directory.name if champion_directory else None,
        champion_run=champion_run,
        champion_differences=_compare_runs(challenger_runs[:1], [champion_run]) if champion_run else [],
    )


def _score_candidate(candidate: Candidate) -> CandidateScores:
    scores_by_seed = [read_split_scores(run, "validation").scores for run in candidate.runs]
    if len(scores_by_seed) == 1:
        return CandidateScores(candidate, scores_by_seed, collect_intervals(scores_by_seed[0]))
    [intervals] = estimate_mean_intervals([[read_predictions(run, "validation") for run in candidate.runs]])
    return CandidateScores(candidate, scores_by_seed, intervals)


def _estimate_split(run: Run, split_name: SplitName) -> SplitEstimate:
    return SplitEstimate(len(run.read_scored_rows(split_name)), *read_split_scores(run, split_name))


def _compare_runs(challenger_runs: list[Run], other_runs: list[Run]) -> list[PairedDifference]:
    """Return a difference for each split with shared rows; none if the corpora or the classes do not match.

    The labels are the challenger's, because a row can have been relabeled since the other runs were trained.
    """
    challenger_record, other_record = challenger_runs[0].record, other_runs[0].record
    class_mapping = other_record.labels.map_classes_to(challenger_record.labels)
    if class_mapping is None or other_record.target != challenger_record.target:  # A row id is unique in one corpus.
        return []
    differences = []
    for split_name in _SPLIT_NAMES:
        challenger_tables = [run.read_scored_rows(split_name).set_index("id") for run in challenger_runs]
        other_tables = [run.read_scored_rows(split_name).set_index("id") for run in other_runs]
        shared_ids = challenger_tables[0].index.intersection(other_tables[0].index)
        if shared_ids.empty:
            continue
        challenger_predictions = [convert_scored_rows(table.loc[shared_ids]) for table in challenger_tables]
        other_predictions = [
            challenger_predictions[0]._replace(predictions=_map_predictions(table.loc[shared_ids], class_mapping))
            for table in other_tables
        ]
        macro_f1 = _estimate_macro_f1_difference(challenger_predictions, other_predictions)
        differences.append(PairedDifference(split_name, len(shared_ids), macro_f1))
    return differences


def _map_predictions(table: pd.DataFrame, class_mapping: list[int]) -> np.ndarray:
    return np.array(class_mapping)[table["prediction"]]


def _estimate_macro_f1_difference(
    first_runs: list[RunPredictions], second_runs: list[RunPredictions]
) -> IntervalEstimate:
    """Return the difference of the two means over runs. All runs share each resample of the rows."""
    runs = first_runs + second_runs
    coefficients = np.repeat([1 / len(first_runs), -1 / len(second_runs)], [len(first_runs), len(second_runs)])
    scores = [compute_macro_f1(run.labels, run.predictions, run.probabilities.shape[1]) for run in runs]
    samples = resample_scores(runs)["macro_f1"] @ coefficients
    return IntervalEstimate(float(scores @ coefficients), *compute_percentile_interval(samples, INTERVAL_LEVEL))
