"""The Tuning section: test scores with tuned and with default settings."""

from typing import Any

from otnn.evaluation.experiment import EntryResult, Experiment, StudySummary, group_by_pair
from otnn.reporting.document import Cell, Section, Statistic, Table, arrange_by_pair, build_section
from otnn.reporting.phrases import format_data_note, format_list
from otnn.reporting.tables import get_constant_score, summarize_score

_SCORE_NAMES = ("f1", "macro_f1")
_INTRODUCTION = (
    "Studies are scored without test rows. Where a study kept the defaults, the tuned and the untuned runs are "
    "the same runs."
)


def build_tuning_section(experiment: Experiment) -> Section | None:
    entries_by_pair = group_by_pair(entry for entry in experiment.main_entries if entry.path in experiment.studies)
    tables_by_pair = {pair: [_build_tuning_table(experiment, entries)] for pair, entries in entries_by_pair.items()}
    return build_section("Tuning", _INTRODUCTION, arrange_by_pair(tables_by_pair))


def _build_tuning_table(experiment: Experiment, entries: list[EntryResult]) -> Table:
    pair = entries[0].pair
    untuned_entries = {entry.base_name: entry for entry in experiment.select_entries("untuned") if entry.pair == pair}
    rows: list[list[Cell]] = []
    for entry in entries:
        study = experiment.studies[entry.path]
        untuned_entry = untuned_entries.get(entry.name) if study.selected_values else entry
        row: list[Cell] = [entry.name]
        for score_name in _SCORE_NAMES:
            row.append(summarize_score(entry, score_name))
            row.append(summarize_score(untuned_entry, score_name) if untuned_entry else Statistic())
        rows.append([*row, _describe_study(study)])
    constant_f1, constant_macro_f1 = (get_constant_score(entries[0], score_name) for score_name in _SCORE_NAMES)
    rows.append(["constant", constant_f1, constant_f1, constant_macro_f1, constant_macro_f1, ""])
    return Table(
        name=f"tuning-{pair}",
        title=f"{pair}: tuned and untuned test scores",
        columns=["method", "tuned F1", "untuned F1", "tuned macro-F1", "untuned macro-F1", "verdict"],
        rows=rows,
        data_note=format_data_note(experiment, entries),
    )


def _describe_study(study: StudySummary) -> str:
    assignments = ", ".join(_format_assignment(key, value) for key, value in study.selected_values.items())
    selection = f"Chose {assignments}." if assignments else "The defaults were kept."
    counts = [f"{count} {state}" for state, count in sorted(study.trial_counts.items())]
    return f"{selection} {_describe_best_trial(study)} Trials: {format_list(counts or ['none'])}."


def _describe_best_trial(study: StudySummary) -> str:
    if study.best_trial_number is None:
        return "No trial finished."
    if study.win_rate is not None:
        qualifier = "" if study.selected_values else "only "
        return (
            f"Trial {study.best_trial_number} beat the defaults' {study.objective} "
            f"in {qualifier}{study.win_rate:.0%} of resamples."
        )
    if study.selected_values:
        return f"Trial {study.best_trial_number} had the best {study.objective}."
    return "No trial beat them."


def _format_assignment(key: str, value: Any) -> str:
    return f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}"
