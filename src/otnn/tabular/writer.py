"""Streaming output of rows as CSV, TSV or JSON Lines."""

import csv
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from otnn.storage.files import write_atomically
from otnn.tabular.columns import deduplicate_names
from otnn.tabular.content import ErrorCell, format_cell
from otnn.tabular.escaping import escape_csv_formula

type RowWriter = Callable[[Sequence[Any]], None]

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
OUTPUT_SUFFIXES = (*_DELIMITERS, ".jsonl", ".ndjson")


@contextmanager
def open_output_file(path: Path) -> Iterator[TextIO]:
    """Yield a UTF-8 stream whose content replaces `path` only if the block succeeds."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        yield stream


def append_unique_columns(columns: Sequence[str], new_columns: Sequence[str]) -> list[str]:
    """Return `columns` followed by `new_columns`, which all get the suffix _2, _3 and so on if any name collides."""
    existing_names = {column.casefold() for column in columns}
    unique_columns, suffix_numbers = list(new_columns), count(2)
    while any(column.casefold() in existing_names for column in unique_columns):
        number = next(suffix_numbers)
        unique_columns = [f"{column}_{number}" for column in new_columns]
    return [*columns, *unique_columns]


def create_row_writer(stream: TextIO, columns: Sequence[str], suffix: str) -> RowWriter:
    """Write the header, if the format has one, and return a function that writes one row.

    Args:
        stream: A text stream without newline translation.
        columns: The column names.
        suffix: One of `OUTPUT_SUFFIXES`, in any case. CSV and TSV escape cells that a spreadsheet would evaluate.
    """
    if delimiter := _DELIMITERS.get(suffix.lower()):
        return _create_delimited_writer(stream, columns, delimiter)
    return _create_json_lines_writer(stream, columns)


def _create_delimited_writer(stream: TextIO, columns: Sequence[str], delimiter: str) -> RowWriter:
    # `csv.writer` quotes a cell that contains a character of `lineterminator`, so that has both CR and LF.
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\r\n")

    def write_row(row: Sequence[Any]) -> None:
        writer.writerow([escape_csv_formula(_format_output_cell(value)) for value in row])

    write_row(columns)
    return write_row


def _format_output_cell(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.code if isinstance(value, ErrorCell) else format_cell(value)


def _create_json_lines_writer(stream: TextIO, columns: Sequence[str]) -> RowWriter:
    keys = deduplicate_names(columns)

    def write_row(row: Sequence[Any]) -> None:
        values = (None if value != value else value for value in row)  # JSON has no NaN.
        row_object = dict(zip(keys, values, strict=True))
        stream.write(json.dumps(row_object, ensure_ascii=False, default=_format_output_cell) + "\n")

    return write_row
