import io
import json

import pytest
from openpyxl import Workbook
from openpyxl.styles import Font
from table_files import load_table, read_table, read_texts

from otnn.errors import OtnnError
from otnn.tabular.writer import create_row_writer

MAY_ROWS = [["text", "label"], ["you clown", "abusive"]]


def create_workbook(**rows_by_sheet):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return workbook


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.xlsx"


def test_only_sheet_with_data_is_read_below_its_titles(path):
    rows = [
        [],
        [None, "Our export"],
        [],
        [None, "Text", "Label"],
        [None, "007", 1],
        [],
        [None, 88, 0.5],
        [],
        [None, " "],
    ]
    create_workbook(Cover=[["How to label"]], Empty=[], March=rows).save(path)
    assert json.dumps(read_table(path)) == '[["Text", "Label"], [["007", 1], ["", ""], [88, 0.5]]]'
    assert load_table(path)[0].description == f"{path}: sheet 'March', header in row 4, text column 'Text'"


def test_several_sheets_with_data_require_option(path):
    create_workbook(May=MAY_ROWS, June=[["User remark", "label"], ["what a loser", "abusive"]]).save(path)
    with pytest.raises(OtnnError, match=r"'May', 'June'.*--sheet"):
        read_table(path)
    with pytest.raises(OtnnError, match=r"no sheet 'July'.*'May', 'June'"):
        read_table(path, sheet="July")
    with pytest.raises(OtnnError, match=r"'User remark'.*--text-column"):
        read_table(path, sheet="June")
    assert read_texts(path, sheet="may") == ["you clown"]
    assert "sheet 'June' (not read: 'May')" in load_table(path, "User remark")[0].description


def test_hidden_sheet_is_read_only_by_name_or_from_stored_corpus(path):
    workbook = create_workbook(May=MAY_ROWS, old=[["tweet"], ["outdated"]])
    workbook["old"].sheet_state = "hidden"
    workbook.save(path)
    assert read_texts(path) == ["you clown"]
    assert read_texts(path, sheet="old") == read_texts(path, "tweet", is_format_1_file=True) == ["outdated"]


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [(".csv", "text,tag,tag\r\n#NAME?,a,#N/A\r\n"), (".jsonl", '{"text": "#NAME?", "tag": "a", "tag_2": "#N/A"}\n')],
)
def test_error_cells_and_duplicate_columns_are_written_back(path, suffix, expected):
    create_workbook(May=[["text", "tag", "tag"], ["#NAME?", "a", "#N/A"]]).save(path)
    table, rows = load_table(path)
    assert table.extract_texts(rows) == [""]
    assert table.description.endswith("(error cells: 2, first #NAME? in row 2)")
    output = io.StringIO(newline="")
    create_row_writer(output, table.columns, suffix)(rows[0])
    assert output.getvalue() == expected


def test_stray_cell_is_rejected_only_in_sheet_that_is_loaded(path):
    workbook = create_workbook(May=MAY_ROWS, June=MAY_ROWS)
    workbook["May"]["Z1048576"].font = Font(bold=True)
    workbook["June"]["Z1048576"] = " "
    workbook.save(path)
    assert read_texts(path, sheet="May") == ["you clown"]
    with pytest.raises(OtnnError, match=r"'June' .* extends to Z1048576.*10,000,000 cells"):
        read_table(path, sheet="June")


def test_uncompressed_size_is_limited(path, monkeypatch):
    create_workbook(May=MAY_ROWS).save(path)
    monkeypatch.setattr("otnn.tabular.workbook_limits.MAX_UNCOMPRESSED_BYTES", path.stat().st_size)
    with pytest.raises(OtnnError, match="MB uncompressed"):
        read_table(path)
