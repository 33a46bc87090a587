"""Protection against formula injection in CSV output."""

import re
from typing import Any

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def escape_csv_formula(cell: Any) -> Any:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it. Signed numbers are not escaped."""
    if not isinstance(cell, str):
        return cell
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def unescape_csv_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_csv_formula` added, and no other."""
    return cell[1:] if cell.startswith("'") and escape_csv_formula(cell[1:]) == cell else cell
