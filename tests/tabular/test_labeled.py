from hypothesis import given
from hypothesis import strategies as st

from otnn.tabular.escaping import escape_csv_formula, unescape_csv_formula
from otnn.tabular.labeled import read_labeled_rows


def test_read_labeled_rows_applies_no_class_rules(tmp_path):
    (tmp_path / "a.csv").write_text("text,label,split\nNA,1.0,soon\nb,,\n007, Very  bad,\n")
    rows = read_labeled_rows(tmp_path / "a.csv")
    assert rows.to_dict("index") == {1: {"text": "NA", "label": "1"}, 3: {"text": "007", "label": "Very bad"}}
    assert rows.attrs["blank"] == 1


def test_read_labeled_rows_removes_only_formula_guard(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\n'@bob hi,'-\n'tis fine,'+\n'-1,'a\n")
    rows = read_labeled_rows(tmp_path / "a.csv")
    assert rows.to_numpy().tolist() == [["@bob hi", "-"], ["'tis fine", "+"], ["'-1", "'a"]]


@given(st.text("'=+-@ 1a", max_size=5))
def test_escaping_does_not_change_text_that_is_read(text):
    assert unescape_csv_formula(escape_csv_formula(text)) == unescape_csv_formula(text)
