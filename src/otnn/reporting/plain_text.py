"""The challengers and the results tables as plain text, for a terminal."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace

from tabulate import tabulate

from otnn.evaluation.experiment import Experiment, group_by_pair
from otnn.evaluation.selection import Selection
from otnn.reporting.document import COLLAPSE_NOTE, Cell, Statistic, Table
from otnn.reporting.phrases import format_data_note, format_unfinished_runs
from otnn.reporting.sections.challenger import build_challenger_sections
from otnn.reporting.tables import build_pair_table

MAX_LINE_WIDTH = 100
_COLUMN_GAP = 2


def render_results_text(experiment: Experiment, selections: Mapping[str, Selection | None]) -> str:
    """Render each target's challenger and each pair's table, in lines of at most `MAX_LINE_WIDTH` characters."""
    lines = []
    for section in build_challenger_sections(experiment, selections, with_ranking=False):
        lines += _wrap_paragraph(section.title)
        for block in section.iterate_leaves():
            lines += ["", *_render_table(block)] if isinstance(block, Table) else _wrap_paragraph(str(block))
        lines.append("")

    entries = experiment.main_entries
    tables = [build_pair_table(experiment, pair_entries) for pair_entries in group_by_pair(entries).values()]
    for table in tables:
        lines += [*_render_table(_narrow_pair_table(table)), ""]

    deviation_note = " ± is the standard deviation over seeds." if any(len(entry.runs) > 1 for entry in entries) else ""
    footnotes = [
        f"Scores are in points.{deviation_note} constant is the best one-class prediction for each score.",
        COLLAPSE_NOTE if any(table.has_collapsed_runs for table in tables) else "",
        format_data_note(experiment, entries),
        *format_unfinished_runs(experiment),
    ]
    for footnote in footnotes:
        lines += _wrap_paragraph(footnote)
    return "\n".join(lines) + "\n"


def _narrow_pair_table(table: Table) -> Table:
    """Drop the last column, which counts seeds, and every deviation but F1's. Put each header on two lines."""
    titles = table.columns[:-1]
    rows = [
        [
            replace(cell, deviation=None) if isinstance(cell, Statistic) and title != "test F1" else cell
            for title, cell in zip(titles, row, strict=False)
        ]
        for row in table.rows
    ]
    return replace(table, columns=[f"\n{titles[0]}", *(title.replace(" ", "\n") for title in titles[1:])], rows=rows)


def _wrap_paragraph(text: str, width: int = MAX_LINE_WIDTH) -> list[str]:
    """Control characters, which a class name can contain, become spaces."""
    printable_text = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.wrap(printable_text, width, subsequent_indent="  ", break_on_hyphens=False)


def _render_table(table: Table) -> list[str]:
    """Render `table`, wrapping the names in its first column to the width that the other columns leave."""
    score_rows = [table.columns[1:], *([_format_cell(cell) for cell in row[1:]] for row in table.rows)]
    name_width = MAX_LINE_WIDTH - max(map(len, _tabulate_text(score_rows))) - _COLUMN_GAP
    names = [table.columns[0], *("\n".join(_wrap_paragraph(str(row[0]), name_width)) for row in table.rows)]
    rows = [[name, *scores] for name, scores in zip(names, score_rows, strict=True)]
    return _wrap_paragraph(f"{table.title}. {table.remark}") + _tabulate_text(rows)


def _tabulate_text(rows: list[list[str]]) -> list[str]:
    return tabulate(rows, tablefmt="plain", disable_numparse=True, preserve_whitespace=True).splitlines()


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, Statistic):
        return cell.format_value()
    return f"{cell:,}" if isinstance(cell, int) else cell
