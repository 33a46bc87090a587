"""The readers of JSON Lines and of JSON documents, such as an array of objects or pandas' output."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from otnn.errors import OtnnError
from otnn.tabular.columns import HEADER_SEARCH_ROW_COUNT, deduplicate_names, format_values, has_text_column
from otnn.tabular.content import Row, TableContent, fill_empty_rows

MAX_DOCUMENT_CHARACTERS = 100_000_000
MAX_KEY_COUNT = 1_000
_LINES_REMEDY = 'Write one {"text": ...} on each line.'
# An escaped backslash, a surrogate pair, or an unpaired surrogate.
_SURROGATE_ESCAPE = re.compile(
    r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<unpaired>u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)

type Record = dict[str, Any]


def is_json_lines(first_lines: Sequence[str]) -> bool:
    """Return whether the first nonempty line is a complete object, and is not the entire file."""
    nonempty_lines = [line for line in first_lines if line.strip()]
    if len(nonempty_lines) == 1 and len(first_lines) < HEADER_SEARCH_ROW_COUNT:
        return False
    return not nonempty_lines or _parse_object(nonempty_lines[0]) is not None


def collect_line_keys(lines: Iterable[str], source_name: str) -> list[str]:
    """Return the keys of all lines' objects, in order of first occurrence."""
    return collect_keys((record for record in _parse_lines(lines, source_name) if record), source_name)


def collect_keys(records: Iterable[Record], source_name: str) -> list[str]:
    """Return the keys of `records`, in order of first occurrence."""
    keys: Record = {}
    for record in records:
        keys |= record
        if len(keys) > MAX_KEY_COUNT:
            raise OtnnError(f"{source_name} exceeds the limit of {MAX_KEY_COUNT:,} distinct keys. {_LINES_REMEDY}")
    if not keys:
        raise OtnnError(f"{source_name} is empty. {_LINES_REMEDY}")
    return list(keys)


def read_json_lines(lines: Iterable[str], columns: list[str], source_name: str) -> TableContent:
    """Read each object as a row. A key that is not in `columns` is an error."""
    rows = fill_empty_rows(_iterate_line_rows(lines, columns, source_name), [None] * len(columns))
    return TableContent(columns, rows, ("JSON Lines",))


def read_json_document(lines: Iterable[str], text_column: str | None, source_name: str) -> TableContent:
    """Load a single JSON value into memory, and read it as a table."""
    document = _load_document(lines, source_name)
    if isinstance(document, dict):
        document = _extract_records(document, text_column)
    if isinstance(document, list) and all(isinstance(item, dict) for item in document):
        columns = collect_keys(document, source_name)
        return TableContent(columns, ([record.get(column) for column in columns] for record in document), ("JSON",))
    if isinstance(document, list) and all(isinstance(item, str | None) for item in document):
        return TableContent([text_column or "text"], ([text] for text in document), ("JSON",))
    raise OtnnError(
        f'{source_name} is not a JSON table with column names. Write [{{"text": ...}}, ...], '
        'as pandas does with to_json(orient="records").'
    )


def _load_document(lines: Iterable[str], source_name: str) -> Any:
    loaded_lines = []
    character_count = 0
    for line in lines:
        character_count += len(line)
        if character_count > MAX_DOCUMENT_CHARACTERS:
            raise OtnnError(
                f"{source_name} exceeds the limit of {MAX_DOCUMENT_CHARACTERS:,} characters for JSON. Use JSON Lines."
            )
        loaded_lines.append(line)
    try:
        return _parse_json("".join(loaded_lines))
    except json.JSONDecodeError as error:
        cause = f"{error.msg} (line {error.lineno}, column {error.colno})"
    except (ValueError, RecursionError):
        cause = "a value is too long or too deeply nested"
    raise OtnnError(f"{source_name} is not valid JSON: {cause}. Export it again.")


def _extract_records(document: Record, text_column: str | None) -> list[Any]:
    """Return the rows of a top-level object."""
    keys, values = list(document), list(document.values())
    match document:
        case {"columns": list(columns), "data": list(rows)} if all(
            isinstance(row, list) and len(row) == len(columns) for row in rows
        ):  # pandas' orient="split".
            names = deduplicate_names([str(column) for column in columns])
            return [dict(zip(names, row, strict=True)) for row in rows]
        case {"data": dict(), "annotations": list()}:  # One Label Studio task.
            return [document]
    has_text_key = has_text_column(keys, text_column)
    if all(isinstance(value, dict) for value in values):
        if not has_text_key and any(has_text_column(list(value), text_column) for value in values[:1]):
            return [{"index": key} | value for key, value in document.items()]  # orient="index".
        indices = dict.fromkeys(index for value in values for index in value)
        if len(keys) <= MAX_KEY_COUNT:
            return [{key: value.get(index) for key, value in document.items()} for index in indices]  # "columns".
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) == len(values) > 1 and len(set(map(len, lists))) == 1:  # A list for each column.
        return [dict(zip(keys, row, strict=True)) for row in zip(*lists, strict=True)]
    scalar_keys = [key for key in keys if not isinstance(document[key], list)]
    if len(lists) == 1 and not has_text_column(scalar_keys, text_column):  # A wrapper, as in orient="table".
        return lists[0]
    return [document]


def _iterate_line_rows(lines: Iterable[str], columns: list[str], source_name: str) -> Iterator[Row]:
    known_keys = set(columns)
    for line_number, record in enumerate(_parse_lines(lines, source_name), start=1):
        if record and not known_keys.issuperset(record):
            new_keys = format_values(sorted(record.keys() - known_keys))
            raise OtnnError(f"Line {line_number} of {source_name} has the new key {new_keys}. Pass a .jsonl file.")
        yield [] if record is None else [record.get(column) for column in columns]


def _parse_lines(lines: Iterable[str], source_name: str) -> Iterator[Record | None]:
    """Yield each line's object, or None for an empty line."""
    for line_number, line in enumerate(lines, start=1):
        record = _parse_object(line)
        if record is None and line.strip():
            raise OtnnError(f"Line {line_number} of {source_name} is not JSON Lines. {_LINES_REMEDY}")
        yield record


def _parse_object(line: str) -> Record | None:
    """Return the JSON object in `line`, or None if it contains anything else."""
    try:
        value = _parse_json(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _parse_json(text: str) -> Any:
    """Parse `text`, with "?" for each unpaired surrogate, in which a truncated text can end."""
    if "\\ud" in text or "\\uD" in text:
        text = _SURROGATE_ESCAPE.sub(lambda match: "?" if match["unpaired"] else match[0], text)
    return json.loads(text)
