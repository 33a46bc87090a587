"""The options that override what the reader detects."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | None = None
    """The name of a workbook's sheet; by default the only visible sheet with data."""
    encoding: str | None = None
    """The encoding of a text file; by default it is detected."""
    is_format_1_file: bool = False
    """Whether a corpus of format 1 stores the file. Its cells are then neither converted nor rejected by their type."""


DEFAULT_READ_OPTIONS = ReadOptions()
FORMAT_1_READ_OPTIONS = ReadOptions(encoding="utf-8", is_format_1_file=True)
"""The options that give the original rows of a file stored in a corpus of format 1."""
