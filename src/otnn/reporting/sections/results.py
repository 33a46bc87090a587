"""The Results section: scores across pairs, each pair's table, and the chart of macro-F1."""

from matplotlib.axes import Axes

from otnn.core.estimates import INTERVAL_LEVEL
from otnn.evaluation.experiment import EntryResult, Experiment, group_by_pair
from otnn.reporting.document import Block, Figure, Section, Table, arrange_by_pair, build_section
from otnn.reporting.figures import PHONE_WIDTH_INCHES, Legend, get_color, render_panels, truncate_label
from otnn.reporting.phrases import format_data_note, format_unfinished_runs
from otnn.reporting.tables import (
    PublishedValues,
    build_pair_table,
    build_score_table,
    get_constant_score,
    summarize_score,
)

_INTRODUCTION = (
    "Scores are in points; with several seeds, they are the mean ± standard deviation. The baseline constant is, for "
    "each score, the best result of predicting one class for every text. A useful method exceeds it."
)


def build_results_section(
    experiment: Experiment,
    overview_entries: list[EntryResult],
    detailed_entries: list[EntryResult],
    published_f1: PublishedValues,
    with_chart: bool,
) -> Section | None:
    """Return the section, or None if it has no content.

    Args:
        experiment: The measurements.
        overview_entries: The entries of the tables that have one column per pair.
        detailed_entries: The entries whose pairs get a table each.
        published_f1: The values to show beside the overview's F1.
        with_chart: Whether to add the chart of all main entries.
    """
    overview_tables = _build_overview_tables(experiment, overview_entries, published_f1)
    tables_by_pair = {
        pair: [build_pair_table(experiment, entries)] for pair, entries in group_by_pair(detailed_entries).items()
    }
    blocks: list[Block] = [
        *overview_tables,
        *arrange_by_pair(tables_by_pair, fold=bool(overview_tables)),
        *format_unfinished_runs(experiment),
    ]
    charted_entries = [entry for entry in experiment.main_entries if not entry.is_constant]
    if with_chart and charted_entries:
        blocks.append(_build_score_chart(experiment, charted_entries))
    return build_section("Results", _INTRODUCTION, blocks)


def _build_overview_tables(
    experiment: Experiment, entries: list[EntryResult], published_f1: PublishedValues
) -> list[Table]:
    has_several_pairs = len(group_by_pair(entries)) > 1
    tables = []
    if has_several_pairs or published_f1.covers_any(entries):
        tables.append(build_score_table(experiment, "f1", entries, "f1", published_f1))
    if has_several_pairs:
        tables.append(build_score_table(experiment, "macro-f1", entries, "macro_f1"))
    return tables


def _build_score_chart(experiment: Experiment, entries: list[EntryResult]) -> Figure:
    entries_by_pair = group_by_pair(entries)
    panel_size = (PHONE_WIDTH_INCHES, 1 + 0.2 * max(map(len, entries_by_pair.values())))
    data_note = format_data_note(experiment, entries)
    panels = render_panels(entries_by_pair, _draw_scores, data_note, panel_size=panel_size)
    return Figure("scores", "Test macro-F1 of each method", panels)


def _draw_scores(axes: Axes, entries: list[EntryResult]) -> Legend:
    legend: Legend = {}
    for y, entry in enumerate(entries):
        if entry.intervals:
            bounds = [100 * bound for bound in entry.intervals["macro_f1"]]
            [legend[f"{INTERVAL_LEVEL:.0%} interval"]] = axes.plot(bounds, [y, y], color="#a9c8e8", linewidth=5)
        seed_scores = [100 * (run.test["macro_f1"] or 0) for run in entry.runs]
        if len(seed_scores) > 1:
            [legend["seed"]] = axes.plot(seed_scores, [y] * len(seed_scores), "|", color="0.3", markersize=7)
        mean_score = summarize_score(entry, "macro_f1").mean or 0
        [legend["mean"]] = axes.plot([mean_score], [y], "o", color=get_color(0), markersize=5)
    axes.set_xlabel(f"macro-F1 (constant: {get_constant_score(entries[0], 'macro_f1').format_value()})")
    axes.set_yticks(range(len(entries)), [truncate_label(entry.name, 22) for entry in entries])
    axes.set_ylim(len(entries) - 0.4, -0.6)
    axes.grid(axis="x")
    return legend
