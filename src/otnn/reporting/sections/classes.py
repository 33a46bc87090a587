"""The Classes section: F1 by class, confusion matrices and precision-recall curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from otnn.core.formatting import METRIC_TITLES
from otnn.evaluation.classes import (
    RECALL_GRID,
    compute_class_counts,
    compute_constant_class_rates,
    compute_mean_confusion_matrix,
    compute_mean_precisions,
    compute_seed_class_rates,
)
from otnn.evaluation.experiment import EntryResult, Experiment, group_by_pair, remove_duplicates
from otnn.evaluation.significance import estimate_class_f1_intervals
from otnn.reporting.document import Block, Cell, Figure, Section, Statistic, Table, arrange_by_pair
from otnn.reporting.figures import PHONE_WIDTH_INCHES, Legend, get_color, render_panels, truncate_label
from otnn.reporting.phrases import format_data_note

_INTRODUCTION = "Results by class on the test rows. With several seeds, every count and curve is their mean."
_HALF_PHONE_WIDTH_INCHES = PHONE_WIDTH_INCHES / 2
_MATRIX_CELL_INCHES = 0.45


def build_classes_section(experiment: Experiment, leading_figures: Sequence[Figure] = ()) -> Section:
    blocks_by_pair = {
        pair: _build_pair_blocks(experiment, entries)
        for pair, entries in group_by_pair(experiment.main_entries).items()
    }
    return Section("Classes", [_INTRODUCTION, *leading_figures, *arrange_by_pair(blocks_by_pair)])


def render_class_f1_bars(experiment: Experiment, entries: list[EntryResult]) -> dict[str, bytes]:
    """Render F1 by class as grouped bars, with one panel per pair in the order of the targets' names."""
    all_names = remove_duplicates(entry.name for entry in entries)

    def draw_bars(axes: Axes, pair_entries: list[EntryResult]) -> Legend:
        class_names = pair_entries[0].class_names
        group_starts = np.arange(len(class_names))
        bar_width = 0.8 / len(pair_entries)
        legend: Legend = {}
        for index, entry in enumerate(pair_entries):
            heights = [score.mean or 0 for score in _summarize_class_rate(entry, "f1")]
            color = get_color(all_names.index(entry.name))
            legend[entry.name] = axes.bar(group_starts + (index + 0.5) * bar_width, heights, bar_width, color=color)
        axes.set_xticks(group_starts + 0.4, class_names)
        axes.set_ylim(0, 100)
        axes.grid(axis="y")
        return legend

    entries_by_pair = group_by_pair(sorted(entries, key=lambda entry: entry.target))
    data_note = format_data_note(experiment, entries)
    return render_panels(entries_by_pair, draw_bars, data_note, y_label="test F1")


def _summarize_class_rate(entry: EntryResult, rate_name: str) -> list[Statistic]:
    rates_by_class = compute_seed_class_rates(entry)[rate_name].T.tolist()
    return [Statistic.from_samples(rates, collapsed_count=entry.collapsed_count) for rates in rates_by_class]


def _build_class_table(experiment: Experiment, entries: list[EntryResult], rate_name: str) -> Table:
    pair, class_names = entries[0].pair, entries[0].class_names
    class_counts = compute_class_counts(entries[0])
    rows: list[list[Cell]] = []
    for entry in entries:
        if entry.is_constant:
            continue
        statistics = _summarize_class_rate(entry, rate_name)
        if rate_name == "f1" and len(class_names) > 2 and entry.intervals:
            intervals = estimate_class_f1_intervals(entry.run_predictions, class_names)
            statistics = list(map(Statistic.attach_interval, statistics, intervals, strict=True))
        rows.append([entry.name, *statistics])
    constant_rates = compute_constant_class_rates(class_counts)[rate_name].tolist()
    rows.append(["constant", *(Statistic.from_samples([rate]) for rate in constant_rates)])
    return Table(
        name=f"classes-{pair}" if rate_name == "f1" else f"classes-{rate_name}-{pair}",
        title=f"{pair}: test {METRIC_TITLES[rate_name]} by class",
        columns=[
            "method",
            *(f"{name} ({count:,} rows)" for name, count in zip(class_names, class_counts, strict=True)),
        ],
        rows=rows,
        data_note=format_data_note(experiment, entries),
    )


def _build_pair_blocks(experiment: Experiment, entries: list[EntryResult]) -> list[Block]:
    pair, class_count = entries[0].pair, len(entries[0].class_names)
    rate_names = ("f1", "precision", "recall") if class_count > 2 else ("f1",)
    tables = [_build_class_table(experiment, entries, rate_name) for rate_name in rate_names]
    entries_by_name = {entry.name: entry for entry in entries if not entry.is_constant}
    if not entries_by_name:
        return [*tables]

    data_note = format_data_note(experiment, entries)
    label_inches = 1.5 if _has_long_class_name(entries[0]) else _HALF_PHONE_WIDTH_INCHES - 2 * _MATRIX_CELL_INCHES
    matrix_inches = label_inches + _MATRIX_CELL_INCHES * class_count
    matrices = render_panels(
        entries_by_name, _draw_confusion_matrix, data_note, "predicted", "true", (matrix_inches, matrix_inches - 0.2)
    )
    curves = render_panels(
        entries_by_name,
        _draw_precision_recall_curves,
        data_note,
        "recall",
        "precision",
        (_HALF_PHONE_WIDTH_INCHES, 1.9),
    )
    return [
        *tables,
        Figure(f"confusion-{pair}", f"{pair}: confusion matrices, shaded by share of the true class", matrices),
        Figure(f"precision-recall-{pair}", f"{pair}: precision against recall; dotted lines are chance", curves),
    ]


def _has_long_class_name(entry: EntryResult) -> bool:
    """Return whether a name is wider than a cell of the confusion matrix."""
    return max(map(len, entry.class_names)) > 5


def _draw_confusion_matrix(axes: Axes, entry: EntryResult) -> None:
    counts = compute_mean_confusion_matrix(entry)
    row_fractions = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes.pcolormesh(row_fractions, cmap="Blues", vmin=0, vmax=1)
    for (y, x), count in np.ndenumerate(counts):
        text_color = "white" if row_fractions[y, x] > 0.6 else "black"
        axes.text(x + 0.5, y + 0.5, f"{count:,.0f}", ha="center", va="center", color=text_color, in_layout=False)

    tick_positions = np.arange(len(counts)) + 0.5
    tick_labels = [truncate_label(name, 12) for name in entry.class_names]
    x_label_style: dict[str, Any] = {"rotation": 35, "ha": "right"} if _has_long_class_name(entry) else {}
    axes.set_xticks(tick_positions, tick_labels, **x_label_style)
    axes.set_yticks(tick_positions, tick_labels)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.set_frame_on(False)


def _draw_precision_recall_curves(axes: Axes, entry: EntryResult) -> Legend:
    class_counts = compute_class_counts(entry)
    legend: Legend = {}
    for class_index in np.flatnonzero(class_counts).tolist():
        color = get_color(class_index)
        precisions = compute_mean_precisions(entry, class_index)
        [legend[entry.class_names[class_index]]] = axes.plot(RECALL_GRID, precisions, color=color)
        axes.axhline(class_counts[class_index] / class_counts.sum(), color=color, linestyle=":", linewidth=0.8)
    axes.set(xlim=(0, 1), ylim=(0, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    return legend
