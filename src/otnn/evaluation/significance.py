"""Intervals of mean scores, and McNemar's test against the baseline entry."""

import numpy as np

from otnn.core.bootstrap import bootstrap_statistic, compute_percentile_interval
from otnn.core.estimates import INTERVAL_LEVEL, estimate_class_scores, estimate_scores, get_interval
from otnn.core.targets import get_target_type
from otnn.evaluation.experiment import EntryResult, McNemarResult, RunPredictions

BASELINE_NAME = "seq-ft"
SIGNIFICANCE_LEVEL = 0.05
RESAMPLED_SCORE_NAMES = ("f1", "macro_f1")


def add_significance(entries: list[EntryResult]) -> list[EntryResult]:
    """Return `entries` with each main entry's intervals, and each of its runs' test against the baseline.

    Entries are compared only if they have the same pair and the same test rows.
    """
    groups: dict[tuple[str, str], list[EntryResult]] = {}
    for entry in entries:
        if entry.role == "main":
            groups.setdefault((entry.pair, entry.test_rows_hash), []).append(entry)

    updated_entries = {}
    for group in groups.values():
        baseline = next((entry for entry in group if entry.name == BASELINE_NAME), None)
        intervals_by_entry = estimate_mean_intervals([entry.run_predictions for entry in group])
        for entry, intervals in zip(group, intervals_by_entry, strict=True):
            entry = entry.replace(intervals=intervals)
            if baseline and entry.name != BASELINE_NAME:
                entry = _add_mcnemar_tests(entry, baseline)
            updated_entries[entry.path] = entry
    return [updated_entries.get(entry.path, entry) for entry in entries]


def count_significant_seeds(entry: EntryResult) -> tuple[int, int]:
    """Return the numbers of seeds that are significantly better, and significantly worse, than the baseline."""
    tests = [run.mcnemar for run in entry.runs if run.mcnemar]
    differences = [test.correct_count_difference for test in tests if test.p_value < SIGNIFICANCE_LEVEL]
    return sum(difference > 0 for difference in differences), sum(difference < 0 for difference in differences)


def resample_class_f1(runs: list[RunPredictions]) -> np.ndarray:
    """Return F1 of shape (resamples, runs, classes) for runs on the same rows. All runs share each resample.

    F1 = 2 * true positives / (true rows + predicted rows). The numerator and the denominator are sums over rows, so a
    resample costs one product of its row multiplicities with the matrix of each row's terms.
    """
    labels = runs[0].labels
    row_count = len(labels)
    one_hot = np.eye(runs[0].probabilities.shape[1], dtype=np.float32)
    is_true = one_hot[labels][:, None]
    is_predicted = one_hot[np.stack([run.predictions for run in runs], axis=1)]
    terms = np.stack([2 * is_true * is_predicted, is_true + is_predicted], axis=1)  # (rows, 2, runs, classes)
    flat_terms = terms.reshape(row_count, -1)

    def sum_terms(row_indices: np.ndarray) -> np.ndarray:
        return np.bincount(row_indices, minlength=row_count).astype(np.float32) @ flat_terms

    sums = bootstrap_statistic(sum_terms, row_count).reshape(-1, *terms.shape[1:]).astype(float)
    numerators, denominators = sums[:, 0], sums[:, 1]
    return numerators / denominators.clip(min=1)


def resample_scores(runs: list[RunPredictions]) -> dict[str, np.ndarray]:
    """Return each of `RESAMPLED_SCORE_NAMES` with shape (resamples, runs)."""
    class_f1 = resample_class_f1(runs)
    target_type = get_target_type(class_f1.shape[2])
    return {"f1": target_type.reduce_f1(class_f1), "macro_f1": class_f1.mean(axis=2)}


def estimate_mean_intervals(run_groups: list[list[RunPredictions]]) -> list[dict[str, tuple[float, float]]]:
    """Return, for each group of runs on the same rows, the interval of its mean of each of `RESAMPLED_SCORE_NAMES`.

    A single run gets the interval of its model card. Several runs share each bootstrap resample of the rows.
    """
    resampled_runs = [run for runs in run_groups if len(runs) > 1 for run in runs]
    samples_by_score = resample_scores(resampled_runs) if resampled_runs else {}
    intervals, start = [], 0
    for runs in run_groups:
        if len(runs) == 1:
            scores = estimate_scores(*runs[0])
            intervals.append({name: bounds for name in RESAMPLED_SCORE_NAMES if (bounds := get_interval(scores, name))})
            continue
        means = {name: samples[:, start : start + len(runs)].mean(axis=1) for name, samples in samples_by_score.items()}
        intervals.append({name: compute_percentile_interval(mean, INTERVAL_LEVEL) for name, mean in means.items()})
        start += len(runs)
    return intervals


def estimate_class_f1_intervals(runs: list[RunPredictions], class_names: list[str]) -> list[tuple[float, float] | None]:
    """Return the interval of each class's mean F1 among three or more, as `estimate_mean_intervals` does."""
    if len(runs) == 1:
        class_scores = estimate_class_scores(runs[0].labels, runs[0].predictions, class_names)
        return [get_interval(scores, "f1") for scores in class_scores.values()]
    return [compute_percentile_interval(samples, INTERVAL_LEVEL) for samples in resample_class_f1(runs).mean(axis=1).T]


def _add_mcnemar_tests(entry: EntryResult, baseline: EntryResult) -> EntryResult:
    baseline_by_seed = dict(zip(baseline.seeds, baseline.run_predictions, strict=True))
    runs = []
    for run, candidate in zip(entry.runs, entry.run_predictions, strict=True):
        if run.seed in baseline_by_seed:
            run = run.replace(mcnemar=_compare_runs(candidate, baseline_by_seed[run.seed]))
        runs.append(run)
    return entry.replace(runs=runs)


def _compare_runs(candidate: RunPredictions, baseline: RunPredictions) -> McNemarResult:
    from otnn.evaluation.scores import mcnemar  # Takes seconds to import, and rendering does not need it.

    labels = candidate.labels
    difference = (candidate.predictions == labels).sum() - (baseline.predictions == labels).sum()
    p_value = mcnemar(labels, candidate.predictions, baseline.predictions)
    return McNemarResult(p_value=p_value, correct_count_difference=int(difference))
