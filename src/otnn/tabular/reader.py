"""The entry point for reading users' tables: CSV, TSV, Excel, JSON, Parquet, plain text and standard input."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

from otnn.errors import OtnnError
from otnn.tabular.annotations import convert_annotations, unwrap_labels
from otnn.tabular.columns import find_text_candidates, select_column
from otnn.tabular.content import MAX_TEXT_CHARACTERS, Row, TableContent, build_text_length_error
from otnn.tabular.content import format_cell as format_cell
from otnn.tabular.excel import WORKBOOK_SUFFIXES, read_workbook
from otnn.tabular.options import DEFAULT_READ_OPTIONS, ReadOptions
from otnn.tabular.parquet import read_parquet
from otnn.tabular.text_formats import PLAIN_TEXT_SUFFIX, read_text_stream

MAX_CHUNK_CHARACTERS = 2_000_000
_STANDARD_INPUT_NAME = "standard input"
_SAMPLE_ROW_COUNT = 50


class Table:
    """A single-pass stream of rows. Each row is a list with one cell for each of `columns`."""

    def __init__(self, source_name: str, content: TableContent, text_column: str | None, options: ReadOptions) -> None:
        if not options.is_format_1_file:
            first_rows, content = _peek_rows(content, 1)
            content = convert_annotations(content, first_rows[0] if first_rows else [], source_name)
        sample_rows, content = _peek_rows(content, _SAMPLE_ROW_COUNT)
        self.source_name = source_name
        self.columns = content.columns
        self.negative_labels = content.negative_labels
        """The labels that the file itself defines as harmless."""
        candidate_indices = find_text_candidates(self.columns, sample_rows)
        requested_name = content.text_column if text_column is None else text_column
        self.text_index = select_column(self.columns, requested_name, candidate_indices, "text", source_name)
        self.text_column = self.columns[self.text_index]
        self._content = content
        self._allows_nested_values = options.is_format_1_file
        self._rows = self._check_texts(content.rows)

    @property
    def description(self) -> str:
        """One line with the sheet or encoding, the header row, the text column, and notes on the rows read so far."""
        details = ", ".join((*self._content.details, f"text column {self.text_column!r}"))
        notes = self._content.notes.format_notes() if self._content.notes else []
        return f"{self.source_name}: {details}" + "".join(f" ({note})" for note in notes)

    def iterate_chunks(self, size: int) -> Iterator[list[Row]]:
        """Yield the remaining rows in lists that end at `size` rows or at `MAX_CHUNK_CHARACTERS` of text."""
        chunk: list[Row] = []
        character_count = 0
        for row in self._rows:
            chunk.append(row)
            if isinstance(text := row[self.text_index], str | bytes):
                character_count += len(text)
            if len(chunk) == size or character_count >= MAX_CHUNK_CHARACTERS:
                yield chunk
                chunk, character_count = [], 0
        if chunk:
            yield chunk

    def extract_texts(self, rows: Iterable[Row]) -> list[str]:
        """Return the text cell of each row as a string."""
        return [format_cell(row[self.text_index]) for row in rows]

    def extract_label(self, row: Row, label_index: int) -> Any:
        """Return the cell at `label_index`: a scalar, or a tuple of strings if it has several labels."""
        label = row[label_index]
        if isinstance(label, str) or self._allows_nested_values:
            return label
        label = unwrap_labels(label)
        if isinstance(label, dict | list):
            raise OtnnError(
                f"The column {self.columns[label_index]!r} of {self.source_name} has objects or spans, not labels of "
                "entire texts. Choose another column with --label-column."
            )
        return label

    def _check_texts(self, rows: Iterator[Row]) -> Iterator[Row]:
        for row_number, row in enumerate(rows, start=1):
            text = row[self.text_index]
            if isinstance(text, (str, bytes)):
                if len(text) > MAX_TEXT_CHARACTERS:
                    raise build_text_length_error(f"Row {row_number} of {self.source_name}")
            elif isinstance(text, dict | list | tuple) and not self._allows_nested_values:
                raise OtnnError(
                    f"Row {row_number} of {self.source_name} has an object or a list in {self.text_column!r}. "
                    "Export each text as a string, or choose another column with --text-column."
                )
            yield row


def build_missing_file_error(path: Path) -> OtnnError:
    return OtnnError(f"{path} is not a file. Give the path of a CSV, TSV, Excel, JSON or Parquet file.")


@contextmanager
def open_table(
    path: Path | str, text_column: str | None = None, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Iterator[Table]:
    """Open a table for streaming. Workbooks, JSON documents and annotation exports are loaded into memory.

    Args:
        path: A file, whose suffix selects the format, or "-" for standard input.
        text_column: The name of the text column; by default it is detected.
        options: The sheet and the encoding.

    Raises:
        OtnnError: The file is missing or malformed, exceeds a limit, or has no unique sheet or text column.
    """
    source_name = _STANDARD_INPUT_NAME if str(path) == "-" else str(path)
    with ExitStack() as exit_stack:
        content = _read_content(path, source_name, text_column, options, exit_stack)
        yield Table(source_name, content, text_column, options)


def _read_content(
    path: Path | str, source_name: str, text_column: str | None, options: ReadOptions, exit_stack: ExitStack
) -> TableContent:
    is_standard_input = str(path) == "-"
    path = Path(path)
    if not is_standard_input and (not path.exists() or path.is_dir()):  # A named pipe is accepted.
        raise build_missing_file_error(path)
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(path, text_column, options)
    if options.sheet is not None:
        raise OtnnError(f"--sheet applies to a workbook, and {source_name} is not one. Omit it.")
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, exit_stack)
    if is_standard_input:
        stream = cast(io.BufferedIOBase, sys.stdin.buffer)
        return read_text_stream(stream, source_name, PLAIN_TEXT_SUFFIX, text_column, options.encoding)
    try:
        stream = exit_stack.enter_context(path.open("rb"))
    except OSError as error:
        raise OtnnError(f"Cannot open {path}: {error.strerror}.") from None
    return read_text_stream(stream, source_name, suffix, text_column, options.encoding)


def _peek_rows(content: TableContent, row_count: int) -> tuple[list[Row], TableContent]:
    """Return the first `row_count` rows, and content that still yields them."""
    first_rows = list(islice(content.rows, row_count))
    return first_rows, content._replace(rows=chain(first_rows, content.rows))
