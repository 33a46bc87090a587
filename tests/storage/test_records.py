import json

import pytest
from pydantic import Field, ValidationError

from otnn.errors import OtnnError
from otnn.storage.records import Record, VersionedRecord


class Item(Record):
    row_count: int = Field(alias="rows")


class Example(VersionedRecord):
    CURRENT_FORMAT = 2
    DESCRIPTION = "example"

    item: Item
    note: str = ""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "example.json"


@pytest.mark.parametrize("stored_format", [1, 2])
def test_record_round_trip_keeps_unknown_keys_and_omits_absent_ones(path, stored_format):
    stored = {"format": stored_format, "item": {"rows": 3, "unknown": [1, None]}, "extension": {"é": 0.5}}
    path.write_text(json.dumps(stored))

    record = Example.read(path)
    record.write(path)

    assert (record.item.row_count, record.note) == (3, "")
    assert json.loads(path.read_text(encoding="utf-8")) == stored


def test_record_is_built_by_field_name_and_stored_by_alias():
    assert Item(row_count=3).to_dict() == {"rows": 3}


def test_record_replace_returns_modified_copy():
    record = Example(format=2, item=Item(row_count=3))
    assert record.replace(note="new").to_dict() == {"format": 2, "item": {"rows": 3}, "note": "new"}
    assert record.note == ""
    with pytest.raises(ValidationError, match="frozen"):
        record.note = "new"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 3, "other": 1}', "example format 3, from a newer otnn.*up to format 2. Upgrade otnn"),
        ('{"format": 2, "item": {"rows"', "not valid JSON"),
        ("", "not valid JSON"),
        ("[]", "not a valid example record: top level"),
        ('{"item": {"rows": 3}}', "not a valid example record: format"),
        ('{"format": 2, "item": {"rows": "many"}}', r"not a valid example record: item\.rows"),
    ],
)
def test_record_read_raises_one_line_error_with_path(path, content, message):
    path.write_text(content)
    with pytest.raises(OtnnError, match=message) as error:
        Example.read(path)
    assert str(error.value).startswith(str(path))
    assert "\n" not in str(error.value)
