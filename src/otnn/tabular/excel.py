"""The reader of Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile
from zlib import error as ZlibError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from otnn.errors import OtnnError
from otnn.tabular.columns import (
    HEADER_SEARCH_ROW_COUNT,
    build_missing_column_error,
    count_filled_cells,
    find_header,
    format_values,
    has_text_column,
    select_first_table_row,
)
from otnn.tabular.content import ErrorCell, Row, RowNotes, TableContent, fill_empty_rows
from otnn.tabular.options import ReadOptions
from otnn.tabular.workbook_limits import check_sheet_extent, check_workbook_size

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class _Sheet(NamedTuple):
    cells: CalamineSheet
    first_index: int
    """The index of the first nonempty row."""
    first_rows: list[Row]


def read_workbook(path: Path, text_column: str | None, options: ReadOptions) -> TableContent:
    """Read `options.sheet`, or else the only visible sheet with data and with `text_column`, if that is set."""
    try:
        if not options.is_format_1_file:
            check_workbook_size(path)
        with CalamineWorkbook.from_path(path) as workbook:
            sheet, skipped_names = _select_sheet(workbook, path, text_column, options)
    except (CalamineError, OSError, BadZipFile, ZlibError, ParseError):
        raise OtnnError(f"{path} cannot be read as a workbook. Save it again as .xlsx, without a password.") from None

    source_name = f"the sheet {sheet.cells.name!r} of {path}"
    header_offset = find_header(sheet.first_rows, text_column, source_name)
    if header_offset is None:
        raise build_missing_column_error(select_first_table_row(sheet.first_rows), text_column, "text", source_name)
    header_number = sheet.first_index + header_offset + 1
    columns = [str(cell) for cell in sheet.first_rows[header_offset]]
    notes = RowNotes()
    rows = fill_empty_rows(_iterate_rows(sheet.cells, header_number, notes), [""] * len(columns))
    skipped_clause = f" (not read: {format_values(skipped_names)})" if skipped_names else ""
    details = (f"sheet {sheet.cells.name!r}{skipped_clause}", f"header in row {header_number}")
    return TableContent(columns, rows, details, notes=notes)


def _select_sheet(
    workbook: CalamineWorkbook, path: Path, text_column: str | None, options: ReadOptions
) -> tuple[_Sheet, list[str]]:
    """Return the sheet to read, and the names of the other sheets with data, which lack `text_column`."""
    names = _list_sheet_names(workbook, path, options)
    selected_sheet = None
    candidate_names, skipped_names = [], []
    for name in names:
        if not options.is_format_1_file:
            check_sheet_extent(path, name)
        sheet = _load_sheet(workbook, name)
        has_data = sheet.cells.height > 1
        if has_data and (text_column is None or _has_header(sheet, text_column, path)):
            selected_sheet = sheet
            candidate_names.append(name)
        elif has_data:
            skipped_names.append(name)
        if selected_sheet is None and sheet.first_rows:
            selected_sheet = sheet
    if len(candidate_names) > 1:
        raise OtnnError(f"{path} has several sheets with data: {format_values(candidate_names)}. Choose with --sheet.")
    if selected_sheet is None:
        raise OtnnError(f"{path} has no data in {format_values(names)}. It needs a header and one row for each text.")
    return selected_sheet, skipped_names


def _list_sheet_names(workbook: CalamineWorkbook, path: Path, options: ReadOptions) -> list[str]:
    worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if options.sheet is None:
        return [
            sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible or options.is_format_1_file
        ]
    names = [sheet.name for sheet in worksheets if sheet.name.casefold() == options.sheet.casefold()]
    if not names:
        all_names = format_values([sheet.name for sheet in worksheets])
        raise OtnnError(f"{path} has no sheet {options.sheet!r}. Set --sheet to one of {all_names}.")
    return names


def _load_sheet(workbook: CalamineWorkbook, name: str) -> _Sheet:
    cells = workbook.get_sheet_by_name(name, load_merged_cells=False)
    first_rows = [[_convert_cell(cell) for cell in row] for row in cells.to_python(nrows=HEADER_SEARCH_ROW_COUNT)]
    return _Sheet(cells, cells.start[0] if cells.start else 0, first_rows)


def _has_header(sheet: _Sheet, text_column: str, path: Path) -> bool:
    header_offset = find_header(sheet.first_rows, text_column, str(path))
    return header_offset is not None and has_text_column(sheet.first_rows[header_offset], text_column)


def _iterate_rows(sheet: CalamineSheet, header_number: int, notes: RowNotes) -> Iterator[Row]:
    """Yield the rows below the header. An empty row has no cells."""
    rows: Iterator[Row] = sheet.iter_rows(preserve_errors=True)
    for row_number, cells in enumerate(islice(rows, header_number, None), start=header_number + 1):
        if cells.count("") == len(cells):
            yield []
            continue
        row = [cell if isinstance(cell, str) else _convert_cell(cell) for cell in cells]
        for cell in row:
            if isinstance(cell, ErrorCell):
                notes.add_occurrence("error cells", f"{cell.code} in row {row_number}")
        yield row if count_filled_cells(row) else []


def _convert_cell(cell: Any) -> Any:
    """Convert an integral float to an int, because a workbook stores every number as a float."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    if isinstance(cell, CellError):
        return ErrorCell(cell.value)
    return cell if isinstance(cell, int) else str(cell)
