"""The Label counts section: F1 against the number of labeled target rows."""

from matplotlib.axes import Axes

from otnn.evaluation.experiment import EntryResult, Experiment, group_by_pair, remove_duplicates
from otnn.reporting.document import Cell, Figure, Section, Statistic, Table, arrange_by_pair, build_section
from otnn.reporting.figures import CONSTANT_LINE_STYLE, Legend, get_color, render_panels
from otnn.reporting.phrases import format_data_note
from otnn.reporting.tables import get_constant_score, summarize_score


def build_label_count_section(experiment: Experiment, citation: str, with_chart: bool) -> Section | None:
    """Return the section. `citation` names the published analysis that it corresponds to."""
    entries = experiment.select_entries("label-count")
    tables_by_pair = {pair: [_build_table(experiment, group)] for pair, group in group_by_pair(entries).items()}
    blocks = arrange_by_pair(tables_by_pair)
    charted_entries = [entry for entry in entries if not entry.is_constant]
    if with_chart and charted_entries:
        blocks.insert(0, _build_chart(experiment, charted_entries))
    introduction = (
        f"F1 against the number of labeled target rows, training plus validation ({citation}). "
        "The test rows are the same at every size. A tuned method keeps the values that were chosen for its main runs."
    )
    return build_section("Label counts", introduction, blocks)


def _get_label_count(entry: EntryResult) -> int:
    return entry.varied_settings["split.size"]


def _build_table(experiment: Experiment, entries: list[EntryResult]) -> Table:
    label_counts = sorted(set(map(_get_label_count, entries)))
    scores = {(entry.base_name, _get_label_count(entry)): summarize_score(entry, "f1") for entry in entries}
    names = remove_duplicates(entry.base_name for entry in entries)
    rows: list[list[Cell]] = [
        [name, *(scores.get((name, count), Statistic()) for count in label_counts)] for name in names
    ]
    if "constant" not in names:
        rows.append(["constant", *[get_constant_score(entries[0], "f1")] * len(label_counts)])
    pair = entries[0].pair
    return Table(
        name=f"label-counts-{pair}",
        title=f"{pair}: test F1",
        columns=["method", *(f"{count} labels" for count in label_counts)],
        rows=rows,
        data_note=format_data_note(experiment, entries),
    )


def _build_chart(experiment: Experiment, entries: list[EntryResult]) -> Figure:
    all_names = remove_duplicates(entry.base_name for entry in entries)

    def draw_curves(axes: Axes, pair_entries: list[EntryResult]) -> Legend:
        legend: Legend = {}
        label_counts = sorted(set(map(_get_label_count, pair_entries)))
        for name in remove_duplicates(entry.base_name for entry in pair_entries):
            curve_entries = sorted((entry for entry in pair_entries if entry.base_name == name), key=_get_label_count)
            scores = [summarize_score(entry, "f1") for entry in curve_entries]
            name_index = all_names.index(name)
            # A horizontal offset per method keeps the error bars of one label count from overlapping.
            offset = 0.008 * (label_counts[-1] - label_counts[0]) * (name_index - (len(all_names) - 1) / 2)
            legend[name] = axes.errorbar(
                [_get_label_count(entry) + offset for entry in curve_entries],
                [score.mean or 0 for score in scores],
                [score.deviation or 0 for score in scores],
                color=get_color(name_index),
                marker="o",
                markersize=3.5,
                elinewidth=0.7,
            )
        axes.set_xticks(label_counts)
        axes.grid(axis="y")
        legend["constant"] = axes.axhline(get_constant_score(pair_entries[0], "f1").mean or 0, **CONSTANT_LINE_STYLE)
        return legend

    data_note = format_data_note(experiment, entries)
    panels = render_panels(group_by_pair(entries), draw_curves, data_note, "labeled target rows", "test F1")
    return Figure("label-counts", "Test F1, with its standard deviation over seeds", panels)
