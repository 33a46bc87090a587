"""The output type of every format's reader, and its cells."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from otnn.errors import OtnnError

MAX_TEXT_CHARACTERS = 1_000_000

type Row = list[Any]


@dataclass(frozen=True)
class ErrorCell:
    """A spreadsheet's error value, such as #N/A. It is neither a text nor a label, but `predict` writes it back."""

    code: str


class RowNotes:
    """Counts of what the user may want to check in the rows that have been read."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_locations: dict[str, str] = {}

    def add_occurrence(self, subject: str, location: str) -> None:
        self._counts[subject] += 1
        self._first_locations.setdefault(subject, location)

    def format_notes(self) -> list[str]:
        return [
            f"{subject}: {count:,}, first {self._first_locations[subject]}" for subject, count in self._counts.items()
        ]


class TableContent(NamedTuple):
    columns: list[str]
    rows: Iterator[Row]
    details: tuple[str, ...] = ()
    """What the reader used, such as "sheet 'May'" and "header in row 2"."""
    negative_labels: frozenset[str] = frozenset()
    """The labels that the file itself defines as harmless, such as "not RUDE" in a Prodigy export."""
    text_column: str | None = None
    """The text column, if the format defines it."""
    notes: RowNotes | None = None


def format_cell(cell: Any) -> str:
    """Convert `cell` to a string, with None, NaN and an `ErrorCell` as ""."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    is_missing = cell is None or cell != cell or isinstance(cell, ErrorCell)
    return "" if is_missing else str(cell)


def build_text_length_error(location: str) -> OtnnError:
    return OtnnError(
        f"{location} exceeds the limit of {MAX_TEXT_CHARACTERS:,} characters per text. Shorten or remove it."
    )


def fill_empty_rows(rows: Iterable[Row], blank_row: Row) -> Iterator[Row]:
    """Replace each empty list between rows with `blank_row`, and drop leading and trailing ones.

    A table with one column keeps the leading ones too, because there an empty line is an empty text.
    """
    pending_count = 0
    keeps_empty_rows = len(blank_row) == 1
    for row in rows:
        if row:
            yield from (blank_row.copy() for _ in range(pending_count))
            yield row
            pending_count = 0
            keeps_empty_rows = True
        elif keeps_empty_rows:
            pending_count += 1
