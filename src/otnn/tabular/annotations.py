"""Conversion of Label Studio, Prodigy, Argilla and doccano exports to rows with a text and a label."""

import json
from collections.abc import Iterator
from typing import Any

from otnn.errors import OtnnError
from otnn.tabular.annotation_tools import AnnotationTool, Vote, identify_tool
from otnn.tabular.columns import FALLBACK_LABEL_NAMES, LABEL_NAMES, normalize_column_name
from otnn.tabular.content import Row, TableContent, format_cell
from otnn.tabular.json_tables import Record, collect_keys

MAX_EXPORT_RECORD_COUNT = 200_000
_ALL_LABEL_NAMES = LABEL_NAMES | FALLBACK_LABEL_NAMES


def convert_annotations(content: TableContent, first_row: Row, source_name: str) -> TableContent:
    """Return an export with one row for each vote, and any other table with its rows unchanged."""
    first_record = dict(zip(content.columns, first_row, strict=False))
    if tool := identify_tool(first_record):
        return _convert_export(content, tool, source_name)
    if {"id", "text", "label", "Comments"} <= first_record.keys():
        return content._replace(text_column="text", details=(*content.details, "doccano export"))
    if {"annotation_id", "annotator", "lead_time"} <= first_record.keys():
        rows = ([_parse_flat_choices(cell) for cell in row] for row in content.rows)
        return content._replace(rows=rows, details=(*content.details, "Label Studio export"))
    return content


def unwrap_labels(cell: Any) -> Any:
    """Convert a list to "" if it is empty, to its element if it has one, and else to a tuple of strings."""
    if not isinstance(cell, list) or any(isinstance(item, dict | list) for item in cell):
        return cell
    if len(cell) > 1:
        return tuple(map(format_cell, cell))
    return cell[0] if cell else ""


def _parse_flat_choices(cell: Any) -> Any:
    """Unwrap {"choices": [...]} in Label Studio's JSON-MIN export, and the same as a string in its CSV export."""
    value = cell
    if isinstance(cell, str) and cell.startswith('{"choices":'):
        try:
            value = json.loads(cell)
        except (ValueError, RecursionError):
            return cell
    return unwrap_labels(value["choices"]) if isinstance(value, dict) and "choices" in value else cell


def _read_votes(content: TableContent, tool: AnnotationTool, source_name: str) -> list[Vote]:
    record_count = 0

    def iterate_records() -> Iterator[Record]:
        nonlocal record_count
        for row in content.rows:
            record_count += 1
            if record_count > MAX_EXPORT_RECORD_COUNT:
                limit = f"{MAX_EXPORT_RECORD_COUNT:,} records for a {tool.name} export"
                raise OtnnError(f"{source_name} exceeds the limit of {limit}. Export it in parts.")
            if any(cell is not None for cell in row):
                yield dict(zip(content.columns, row, strict=True))

    try:
        return list(tool.convert_records(iterate_records()))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise OtnnError(
            f"Record {record_count} of {source_name} is not in {tool.name}'s format. Export it again, as JSON."
        ) from None


def _convert_export(content: TableContent, tool: AnnotationTool, source_name: str) -> TableContent:
    """Load all records, because any of them may add a question, which is a column."""
    votes = _read_votes(content, tool, source_name)
    questions = list(dict.fromkeys(question for vote in votes for question in vote.answers)) or ["label"]
    label_columns = {question: question for question in questions}
    if len(questions) == 1:
        label_columns["label"] = questions[0]
    keys = collect_keys((vote.fields for vote in votes), source_name)
    # An imported label must not be mistaken for an annotator's answer.
    field_columns = [
        f"data.{key}" if key in label_columns or normalize_column_name(key) in _ALL_LABEL_NAMES else key for key in keys
    ]

    def build_row(vote: Vote) -> Row:
        labels = [unwrap_labels(vote.answers.get(question, "")) for question in label_columns.values()]
        return [*map(vote.fields.get, keys), *labels]

    return content._replace(
        columns=[*field_columns, *label_columns],
        rows=map(build_row, votes),
        details=(*content.details, f"{tool.name} export"),
        negative_labels=frozenset(label for vote in votes for label in vote.negative_labels),
    )
