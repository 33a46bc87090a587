"""Strict CSV and TSV parsing: a quote that does not close its cell is an error with a line number."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from otnn.errors import OtnnError
from otnn.tabular.columns import count_filled_cells, find_header, has_text_column, select_first_table_row
from otnn.tabular.content import MAX_TEXT_CHARACTERS, RowNotes, TableContent, fill_empty_rows

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # With a single column, commas are part of the text.


class Layout(NamedTuple):
    header_index: int
    delimiter: str
    columns: list[str]


def split_line(line: str, delimiter: str) -> list[str]:
    """Parse one line leniently, for header detection."""
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def detect_layout(first_lines: Sequence[str], text_column: str | None, source_name: str) -> Layout | None:
    """Find the header in `first_lines`, with the delimiter that gives it the most columns."""
    layouts = []
    for delimiter in _DELIMITERS:
        rows = [split_line(line, delimiter) for line in first_lines]
        header_index = find_header(rows, text_column, source_name)
        if header_index is not None:
            columns = rows[header_index]
            layouts.append(Layout(header_index, delimiter if len(columns) > 1 else _NO_DELIMITER, columns))

    def rank_layout(layout: Layout) -> tuple[bool, bool, int]:
        return len(layout.columns) > 1, has_text_column(layout.columns, text_column), len(layout.columns)

    return max(layouts, key=rank_layout, default=None)


def split_first_row(first_lines: Sequence[str]) -> Sequence[str]:
    """Return the row to quote in the error message when no header was found."""
    nonempty_lines = [line for line in first_lines[:5] if line.strip()]
    rows = (max((split_line(line, delimiter) for delimiter in _DELIMITERS), key=len) for line in nonempty_lines)
    return select_first_table_row(rows)


def read_delimited(lines: Iterable[str], layout: Layout, source_name: str) -> TableContent:
    """Read the rows below the header. `lines` starts at the first line of the file."""
    notes = RowNotes()
    rows = fill_empty_rows(_parse_rows(lines, layout, source_name, notes), [""] * len(layout.columns))
    return TableContent(layout.columns, rows, (f"header on line {layout.header_index + 1}",), notes=notes)


def _parse_rows(lines: Iterable[str], layout: Layout, source_name: str, notes: RowNotes) -> Iterator[list[str]]:
    """Yield rows padded to the header's width. An empty line has no cells."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS))
    header_line = layout.header_index + 1
    column_count = len(layout.columns)
    reader = csv.reader(islice(lines, header_line, None), delimiter=layout.delimiter, strict=True)
    first_line = header_line + 1
    try:
        for cells in reader:
            if cells and len(cells) != column_count:
                if count_filled_cells(cells[column_count:]):
                    raise OtnnError(
                        f"Line {first_line} of {source_name} has {len(cells)} cells, but the header has "
                        f"{column_count}. Quote each text that contains {layout.delimiter!r}."
                    )
                cells = cells[:column_count] + [""] * (column_count - len(cells))
            last_line = header_line + reader.line_num
            if last_line > first_line:
                notes.add_occurrence("multiline rows", f"on lines {first_line} to {last_line}")
            yield cells
            first_line = last_line + 1
    except csv.Error as error:
        cause = "a quote that does not close at the end of its cell"
        if "field limit" in str(error):
            cause = f"a text of over {MAX_TEXT_CHARACTERS:,} characters, or {cause}"
        remedy = 'Quote the entire text, and write each quote inside it as "".'
        raise OtnnError(f"Line {first_line} of {source_name} has {cause}. {remedy}") from None
