"""Score cells, and the two table layouts that sections share: one pair's scores, and one score across pairs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from otnn.core.estimates import INTERVAL_LEVEL
from otnn.core.formatting import METRIC_TITLES
from otnn.core.targets import get_target_type
from otnn.evaluation.experiment import EntryResult, Experiment, SplitName, group_by_pair, remove_duplicates
from otnn.reporting.document import Cell, Statistic, Table
from otnn.reporting.phrases import format_data_note, format_list


@dataclass(frozen=True)
class PublishedValues:
    """Values copied from a paper, to show beside the measured ones."""

    values: Mapping[tuple[str, str], Statistic] = field(default_factory=dict)
    """By entry name and pair."""
    caveat: str = ""
    """The remark below a table that shows any of them."""

    def get_value(self, entry: EntryResult) -> Statistic | None:
        return self.values.get((entry.name, entry.pair))

    def covers_any(self, entries: list[EntryResult]) -> bool:
        return any(self.get_value(entry) for entry in entries)

    def get_caveat(self, entries: list[EntryResult]) -> str:
        return self.caveat if self.covers_any(entries) else ""


NO_PUBLISHED_VALUES = PublishedValues()
PAIR_SCORE_NAMES = ("f1", "precision", "recall", "macro_f1", "auroc")


def summarize_score(entry: EntryResult, score_name: str, split_name: SplitName = "test") -> Statistic:
    """Return the entry's score over its seeds, in percentage points. An entry of `constant` has the baseline's."""
    if entry.is_constant:
        return get_constant_score(entry, score_name, split_name)
    scores = [run.get_scores(split_name).get(score_name) for run in entry.runs]
    return Statistic.from_samples(scores, collapsed_count=entry.collapsed_count)


def get_constant_score(entry: EntryResult, score_name: str, split_name: SplitName = "test") -> Statistic:
    """Return the baseline: the best score of a constant prediction on the entry's rows, in percentage points."""
    return Statistic.from_samples([entry.get_constant_score(score_name, split_name)])


def summarize_pair_scores(
    pair_entries: list[EntryResult], score_name: str, split_name: SplitName = "test"
) -> dict[str, Statistic]:
    """Return one pair's scores by entry name, including `constant` even if the grid did not run it."""
    scores = {entry.name: summarize_score(entry, score_name, split_name) for entry in pair_entries}
    if not any(entry.is_constant for entry in pair_entries):
        scores["constant"] = get_constant_score(pair_entries[0], score_name, split_name)
    return scores


def build_pair_table(experiment: Experiment, pair_entries: list[EntryResult]) -> Table:
    """Return the table of one pair, with a row per entry. The columns that decide are first, for a narrow screen."""
    first_entry = pair_entries[0]
    first_scores = first_entry.runs[0].test
    columns = {"validation macro-F1": summarize_pair_scores(pair_entries, "macro_f1", "validation")}
    for score_name in PAIR_SCORE_NAMES:
        if score_name in first_scores:  # An early record lacks precision and recall.
            columns[f"test {METRIC_TITLES[score_name]}"] = summarize_pair_scores(pair_entries, score_name)
    f1_scores = columns["test F1"]
    for entry in pair_entries:
        if not entry.is_constant:
            f1_scores[entry.name] = f1_scores[entry.name].attach_interval(entry.intervals.get("f1"))
    seed_counts = {entry.name: len(entry.runs) for entry in pair_entries}
    rows: list[list[Cell]] = [
        [name, *(column[name] for column in columns.values()), seed_counts.get(name, "")] for name in f1_scores
    ]

    test_row_count = experiment.splits[first_entry.split_path].target.row_counts["test"]
    positive_count = first_scores.get("positive_count")
    positives = "" if positive_count is None else f", {positive_count:,.0f} positives"
    return Table(
        name=f"results-{first_entry.pair}",
        title=f"{first_entry.pair}: {test_row_count:,} test rows{positives}",
        columns=["method", *columns, "seeds"],
        rows=rows,
        data_note=format_data_note(experiment, pair_entries),
        remark=_describe_pair_table(pair_entries),
    )


def pivot_by_pair(
    entries: list[EntryResult], summarize_entry: Callable[[EntryResult], Statistic], published: PublishedValues
) -> dict[str, list[Statistic]]:
    """Return, for each entry name, its statistic on each pair together with the published value."""
    statistics = {
        (entry.name, entry.pair): summarize_entry(entry).attach_published(published.get_value(entry))
        for entry in entries
    }
    pairs = list(group_by_pair(entries))
    names = remove_duplicates(entry.name for entry in entries)
    return {name: [statistics.get((name, pair), Statistic()) for pair in pairs] for name in names}


def build_score_table(
    experiment: Experiment,
    table_name: str,
    entries: list[EntryResult],
    score_name: str,
    published: PublishedValues = NO_PUBLISHED_VALUES,
    with_mean: bool = True,
) -> Table:
    """Return one test score with a row per entry name and a column per pair. `constant` is the last row.

    With `with_mean` and several pairs, the first score column is the mean of each entry that ran on all of them.
    """
    entries_by_pair = group_by_pair(entries)
    scores_by_name = pivot_by_pair(entries, lambda entry: summarize_score(entry, score_name), published)
    scores_by_name.pop("constant", None)
    scores_by_name["constant"] = [get_constant_score(group[0], score_name) for group in entries_by_pair.values()]
    columns = ["method", *entries_by_pair]
    if with_mean and len(entries_by_pair) > 1:
        columns.insert(1, "mean")
        for scores in scores_by_name.values():
            scores.insert(0, _average_statistics(scores))
    return Table(
        name=table_name,
        title=f"Test {METRIC_TITLES[score_name]}",
        columns=columns,
        rows=[[name, *scores] for name, scores in scores_by_name.items()],
        data_note=format_data_note(experiment, entries),
        remark=published.get_caveat(entries),
    )


def describe_f1(class_names: Sequence[str]) -> str:
    match get_target_type(len(class_names)).reported_classes:
        case [class_index]:
            return f"The positive class is {class_names[class_index]}."
        case _:
            return "Each score is the mean over the classes, so F1 is macro-F1."


def _describe_pair_table(pair_entries: list[EntryResult]) -> str:
    first_entry = pair_entries[0]
    sentences = [describe_f1(first_entry.class_names)]
    if any(entry.intervals for entry in pair_entries):
        sentences.append(f"F1 has its {INTERVAL_LEVEL:.0%} interval.")
    out_of_fold_names = [entry.name for entry in pair_entries if entry.fold_count]
    if out_of_fold_names:
        sentences.append(
            f"Validation is out-of-fold, over the training rows too, for {format_list(out_of_fold_names)}."
        )
    incomparable_names = [entry.name for entry in pair_entries if entry.test_rows_hash != first_entry.test_rows_hash]
    if incomparable_names:
        sentences.append(f"Other test rows were used for {format_list(incomparable_names)}.")
    return " ".join(sentences)


def _average_statistics(statistics: list[Statistic]) -> Statistic:
    """Average the measured means, and the published ones. Each average is empty if any of its terms is missing."""
    means = [statistic.mean for statistic in statistics if statistic.mean is not None]
    if len(means) < len(statistics):
        return Statistic()
    published = [statistic.published for statistic in statistics if statistic.published]
    return Statistic(
        mean=fmean(means),
        collapsed_count=sum(statistic.collapsed_count for statistic in statistics),
        published=_average_statistics(published) if len(published) == len(statistics) else None,
    )
