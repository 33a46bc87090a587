"""Singh and Li 2021 (ALBERT-DA): its published values, and the report's OLID table and chart."""

from dataclasses import replace

from otnn.corpora.catalog import OLID_LEVELS
from otnn.evaluation.experiment import EntryResult, Experiment, group_by_pair
from otnn.papers.published import format_caveat, parse_published_table
from otnn.reporting.document import Cell, Figure, Section, Statistic, build_section
from otnn.reporting.sections.classes import render_class_f1_bars
from otnn.reporting.tables import PublishedValues, build_score_table

CITATION = "Singh and Li 2021"

# Table 3: macro-F1 on each of `OLID_LEVELS`.
_MACRO_F1_TABLE = """
    svm        68.96  62.88  48.31
    cnn-up     75.52  67.32  49.84
    cnn        78.75  70.38  51.85
    cnn-cw     80.57  73.48  54.60
    bert       80.23  74.33  59.36
    albert     81.09  75.60  61.40
    albert-da  82.41  81.08  67.90
    """
_EARLIER_SYSTEMS_MACRO_F1 = {
    "Liu et al. 2019": (82.86, 71.59, 55.98),
    "Han et al. 2019": (68.99, 75.45, 51.49),
    "Nikolov and Radivchev 2019": (81.53, 66.74, 65.97),
}

PUBLISHED_MACRO_F1 = PublishedValues(
    parse_published_table(_MACRO_F1_TABLE, [f"toxcom-to-{level}" for level in OLID_LEVELS]), format_caveat(CITATION)
)


def is_cascade_entry(entry: EntryResult) -> bool:
    """Return whether the entry's target is OLID's five joint classes."""
    return entry.target == "olid"


def is_olid_entry(entry: EntryResult) -> bool:
    return entry.target in OLID_LEVELS or is_cascade_entry(entry)


def build_olid_section(experiment: Experiment) -> Section | None:
    entries = sorted(_select_level_entries(experiment), key=lambda entry: entry.target)
    if not entries:
        return None
    measured_table = build_score_table(experiment, "olid", entries, "macro_f1", PUBLISHED_MACRO_F1, with_mean=False)
    level_indices = [OLID_LEVELS.index(group[0].target) for group in group_by_pair(entries).values()]
    earlier_system_rows: list[list[Cell]] = [
        [system, *(Statistic(published=Statistic(scores[index])) for index in level_indices)]
        for system, scores in _EARLIER_SYSTEMS_MACRO_F1.items()
    ]
    table = replace(
        measured_table,
        rows=earlier_system_rows + measured_table.rows,
        remark=f"{PUBLISHED_MACRO_F1.caveat} The first three rows are earlier systems that it cites.",
        digits=2,
    )
    introduction = f"The layout of Table 3 in {CITATION}."
    if any(map(is_cascade_entry, experiment.main_entries)):
        introduction += " The cascade of each level's best model, on the five joint classes, is under Results."
    return build_section("OLID", introduction, [table])


def build_class_figures(experiment: Experiment) -> list[Figure]:
    """Return the chart of F1 by class on the OLID levels; none if the experiment has no such run."""
    entries = [entry for entry in _select_level_entries(experiment) if not entry.is_constant]
    if not entries:
        return []
    title = f"F1 by class across the OLID levels (Figure 1 in {CITATION})"
    return [Figure("olid-classes", title, render_class_f1_bars(experiment, entries))]


def _select_level_entries(experiment: Experiment) -> list[EntryResult]:
    return [entry for entry in experiment.main_entries if entry.target in OLID_LEVELS]
