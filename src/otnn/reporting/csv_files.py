"""Tables as CSV files."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from otnn.reporting.document import Cell, Statistic, Table
from otnn.tabular.escaping import escape_csv_formula


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([escape_csv_formula(cell) for cell in row] for row in (columns, *rows))


def write_table_csv(table: Table, directory: Path) -> None:
    """Write one number per cell. The other parts of a `Statistic`, and the data note, get their own columns."""
    suffixes = list(_expand_cell(Statistic()))
    headers: list[str] = []
    columns: list[list[Any]] = []
    for index, title in enumerate(table.columns):
        expanded_cells = [_expand_cell(row[index]) for row in table.rows]
        for suffix in suffixes:
            values = [cell.get(suffix) for cell in expanded_cells]
            if not suffix or any(value is not None for value in values):
                headers.append(title + suffix)
                columns.append(values)
    if table.data_note:
        headers.append("note")
        columns.append([table.data_note] * len(table.rows))
    write_csv(directory / f"{table.name}.csv", headers, zip(*columns, strict=True))


def _expand_cell(cell: Cell) -> dict[str, Any]:
    """Return the cell's values by the suffix of their column's header."""
    if not isinstance(cell, Statistic):
        return {"": cell}
    published = cell.published or Statistic()
    low, high = cell.interval or (None, None)
    values = {
        "": cell.mean,
        " deviation": cell.deviation,
        " low": low,
        " high": high,
        " collapsed runs": cell.collapsed_count or None,
        " published": published.mean,
        " published deviation": published.deviation,
    }
    return {suffix: None if value is None else round(value, 3) for suffix, value in values.items()}
