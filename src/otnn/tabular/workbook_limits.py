"""Limits on a workbook, checked before calamine allocates the entire rectangle around a sheet's cells."""

import re
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from otnn.errors import OtnnError

MAX_WORKBOOK_BYTES = 100_000_000
MAX_UNCOMPRESSED_BYTES = 1_000_000_000
MAX_SHEET_CELL_COUNT = 10_000_000
_WORKBOOK_MEMBER = "xl/workbook.xml"
_RELATIONSHIPS_MEMBER = "xl/_rels/workbook.xml.rels"
_BLOCK_BYTES = 1 << 20
_MAX_TAG_BYTES = 200
# The column and row of a cell element with content. An empty element only has formatting.
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})([0-9]{1,7})"[^>/]*><[^/]')


def check_workbook_size(path: Path) -> None:
    """Raise `OtnnError` if the file or its uncompressed content is too large."""
    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise OtnnError(f"{path} exceeds the limit of {MAX_WORKBOOK_BYTES // 10**6} MB for a workbook. Save it as CSV.")
    if is_zipfile(path):
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
                limit = f"{MAX_UNCOMPRESSED_BYTES // 10**6:,} MB uncompressed"
                raise OtnnError(f"{path} exceeds the limit of {limit} for a workbook. Save it as CSV.")


def check_sheet_extent(path: Path, sheet_name: str) -> None:
    """Raise `OtnnError` if the range from A1 to the last cell of an .xlsx or .xlsm sheet has too many cells."""
    if not is_zipfile(path):
        return
    with ZipFile(path) as archive:
        member_name = _find_sheet_member(archive, sheet_name)
        if member_name is None:
            return
        column_count, row_count, last_column, overlap = 0, 0, "A", b""
        with archive.open(member_name) as stream:
            while block := stream.read(_BLOCK_BYTES):
                if references := _FILLED_CELL.findall(overlap + block):
                    columns, rows = map(set, zip(*references, strict=True))
                    last_column = max(last_column, *map(bytes.decode, columns), key=_parse_column_number)
                    column_count, row_count = _parse_column_number(last_column), max(row_count, *map(int, rows))
                overlap = block[-_MAX_TAG_BYTES:]
                if column_count * row_count > MAX_SHEET_CELL_COUNT:
                    raise OtnnError(
                        f"The sheet {sheet_name!r} of {path} extends to {last_column}{row_count}, which exceeds the "
                        f"limit of {MAX_SHEET_CELL_COUNT:,} cells. Delete stray cells, or save it as CSV."
                    )


def _find_sheet_member(archive: ZipFile, sheet_name: str) -> str | None:
    member_names = archive.namelist()
    if _WORKBOOK_MEMBER not in member_names or _RELATIONSHIPS_MEMBER not in member_names:
        return None
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_MEMBER))
    targets = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    for sheet in ElementTree.fromstring(archive.read(_WORKBOOK_MEMBER)).iterfind(".//{*}sheet"):
        if sheet.get("name") == sheet_name:
            target = "".join(targets.get(value, "") for key, value in sheet.items() if key.endswith("}id"))
            member_name = target[1:] if target.startswith("/") else f"xl/{target}"
            return member_name if member_name in member_names else None
    return None


def _parse_column_number(letters: str) -> int:
    """Return 1 for A, 27 for AA and so on."""
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
