"""The Significance section: intervals and McNemar's tests."""

from otnn.core.estimates import INTERVAL_LEVEL
from otnn.core.formatting import METRIC_TITLES, format_percent
from otnn.evaluation.experiment import EntryResult, Experiment, McNemarResult, group_by_pair, remove_duplicates
from otnn.evaluation.significance import (
    BASELINE_NAME,
    RESAMPLED_SCORE_NAMES,
    SIGNIFICANCE_LEVEL,
    count_significant_seeds,
)
from otnn.reporting.document import Cell, Section, Table, arrange_by_pair, build_section
from otnn.reporting.phrases import format_data_note
from otnn.reporting.tables import get_constant_score, summarize_score

_INTERVAL_INTRODUCTION = (
    f"Each {INTERVAL_LEVEL:.0%} interval is that of the mean over seeds. It measures the test set's sampling error, "
    "not the variation between seeds."
)
_MCNEMAR_INTRODUCTION = (
    f"McNemar's exact test compares each run with the {BASELINE_NAME} run of the same seed; seeds are never pooled. "
    "It counts correct predictions, so it tests accuracy, not F1. Its p-values are two-sided and not corrected for "
    "the number of comparisons."
)


def build_significance_section(experiment: Experiment, overview_score_name: str | None = None) -> Section | None:
    """Return the section. With `overview_score_name`, more than two pairs share one table of that score."""
    entries = [entry for entry in experiment.main_entries if entry.intervals and not entry.is_constant]
    entries_by_pair = group_by_pair(entries)
    introduction = _INTERVAL_INTRODUCTION
    if any(map(_has_mcnemar_tests, entries)):
        introduction += f" {_MCNEMAR_INTRODUCTION}"
    if overview_score_name and len(entries_by_pair) > 2:
        overview_table = _build_overview_table(experiment, entries, overview_score_name)
        return build_section("Significance", introduction, [overview_table])

    tables_by_pair = {}
    for pair, pair_entries in entries_by_pair.items():
        tables_by_pair[pair] = [_build_interval_table(experiment, pair_entries)]
        if any(map(_has_mcnemar_tests, pair_entries)):
            tables_by_pair[pair].append(_build_mcnemar_table(experiment, pair_entries))
    return build_section("Significance", introduction, arrange_by_pair(tables_by_pair))


def _has_mcnemar_tests(entry: EntryResult) -> bool:
    return any(run.mcnemar for run in entry.runs)


def _format_interval(entry: EntryResult, score_name: str) -> str:
    return " to ".join(map(format_percent, entry.intervals[score_name]))


def _build_overview_table(experiment: Experiment, entries: list[EntryResult], score_name: str) -> Table:
    cells = {}
    for entry in entries:
        better_count, worse_count = count_significant_seeds(entry)
        cells[entry.name, entry.pair] = f"{_format_interval(entry, score_name)} {'▲' * better_count}{'▼' * worse_count}"
    pairs = list(group_by_pair(entries))
    names = remove_duplicates(entry.name for entry in entries)
    legend = (
        f"Each ▲ is a seed that is better than {BASELINE_NAME} with p below {SIGNIFICANCE_LEVEL}, "
        "and each ▼ a worse one."
    )
    return Table(
        name="intervals",
        title=f"Intervals of test {METRIC_TITLES[score_name]}",
        columns=["method", *pairs],
        rows=[[name, *(cells.get((name, pair), "-") for pair in pairs)] for name in names],
        data_note=format_data_note(experiment, entries),
        remark=legend if any(map(_has_mcnemar_tests, entries)) else "",
    )


def _build_interval_table(experiment: Experiment, entries: list[EntryResult]) -> Table:
    rows: list[list[Cell]] = []
    for entry in entries:
        rows.append([entry.name])
        for score_name in RESAMPLED_SCORE_NAMES:
            rows[-1] += [summarize_score(entry, score_name), _format_interval(entry, score_name)]
    rows.append(["constant"])
    for score_name in RESAMPLED_SCORE_NAMES:
        rows[-1] += [get_constant_score(entries[0], score_name), ""]
    pair = entries[0].pair
    return Table(
        name=f"intervals-{pair}",
        title=f"{pair}: intervals",
        columns=["method", "test F1", "F1 interval", "test macro-F1", "macro-F1 interval"],
        rows=rows,
        data_note=format_data_note(experiment, entries),
    )


def _build_mcnemar_table(experiment: Experiment, entries: list[EntryResult]) -> Table:
    seeds = sorted({run.seed for entry in entries for run in entry.runs if run.mcnemar})
    rows: list[list[Cell]] = []
    for entry in filter(_has_mcnemar_tests, entries):
        tests_by_seed = {run.seed: run.mcnemar for run in entry.runs}
        test_cells = [_format_mcnemar_test(tests_by_seed.get(seed)) for seed in seeds]
        rows.append([entry.name, *test_cells, *count_significant_seeds(entry)])
    pair = entries[0].pair
    return Table(
        name=f"mcnemar-{pair}",
        title=f"{pair}: McNemar's exact test against {BASELINE_NAME}",
        columns=["method", *(f"seed {seed}" for seed in seeds), "seeds better", "seeds worse"],
        rows=rows,
        data_note=format_data_note(experiment, entries),
        remark=(
            f"Each cell is p, then the run's number of correct test rows minus that of {BASELINE_NAME}. "
            f"Better and worse count the seeds with p below {SIGNIFICANCE_LEVEL}."
        ),
    )


def _format_mcnemar_test(test: McNemarResult | None) -> str:
    return f"{test.p_value:.3g} ({test.correct_count_difference:+})" if test else ""
