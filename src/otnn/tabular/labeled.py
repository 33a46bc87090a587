"""Reading a user's table as texts, labels and split names."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from otnn.core.labels import clean_label, map_spellings, normalize_label
from otnn.errors import OtnnError
from otnn.tabular.columns import (
    FALLBACK_LABEL_NAMES,
    ID_NAMES,
    LABEL_NAMES,
    SPLIT_NAMES,
    ColumnError,
    count_filled_cells,
    find_columns,
    format_values,
    normalize_column_name,
    select_column,
)
from otnn.tabular.escaping import unescape_csv_formula
from otnn.tabular.options import DEFAULT_READ_OPTIONS, ReadOptions
from otnn.tabular.reader import Table, format_cell, open_table
from otnn.tabular.score_column import find_score_columns, is_model_score_column

MAX_FILE_BYTES = 1_000_000_000
MAX_ROW_COUNT = 2_000_000
_CANONICAL_SPLIT_NAMES = {
    "": "",
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


type LabelCell = str | tuple[str, ...]
"""A tuple has two or more labels."""


@dataclass(frozen=True)
class ExtraColumns:
    """The columns to read besides the text and the label. The optional ones are read if the file has them."""

    group: str | None = None
    kept: tuple[str, ...] = ()
    optional_group: str | None = None
    optional_kept: tuple[str, ...] = ()


_NO_EXTRA_COLUMNS = ExtraColumns()


@dataclass(frozen=True, eq=False)
class LabeledFile:
    rows: pd.DataFrame
    """The columns `text`, `label` (a `LabelCell`) and `part`, indexed by row number below the header, from 1. If the
    file has them, also `id`, `group`, `train_only` and `kept_columns`."""
    text_column: str
    label_column: str
    split_column: str | None
    group_column: str | None
    kept_columns: tuple[str, ...]
    score_column: str | None
    """The name of a column that `otnn predict` wrote."""
    negative_labels: frozenset[str]
    """The labels that the file itself defines as harmless."""
    missing_text_count: int
    missing_label_count: int
    description: str
    """`Table.description`."""


@dataclass
class _CollectedRows:
    values: dict[int, list[str]]
    """The values of the text column and of each extra column, by column index."""
    row_numbers: list[int] = field(default_factory=list)
    labels: list[LabelCell] = field(default_factory=list)
    missing_text_count: int = 0
    missing_label_count: int = 0


def read_labeled_rows(
    file: Path | str,
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> pd.DataFrame:
    """Return `text` and `label` of the rows that have both, for `encode_file_labels`.

    `attrs["blank"]` counts the rows that lack one, and `attrs["description"]` says what was read.
    """
    labeled_file = read_labeled_file(file, text_column, label_column, options=options, extras=None)
    rows = labeled_file.rows[["text", "label"]]
    rows.attrs = {
        "blank": labeled_file.missing_text_count + labeled_file.missing_label_count,
        "description": f"{labeled_file.description}, label column {labeled_file.label_column!r}",
        "label_column": labeled_file.label_column,
        "score_column": labeled_file.score_column,
        "negative_labels": labeled_file.negative_labels,
    }
    return rows


def read_labeled_file(
    file: Path | str,
    text_column: str | None,
    label_column: str | None,
    *,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    extras: ExtraColumns | None = _NO_EXTRA_COLUMNS,
) -> LabeledFile:
    """Read the rows that have a text and a label, without the apostrophes that guard formulas in otnn's output.

    Args:
        file: The table.
        text_column: By default it is detected.
        label_column: By default it is detected.
        options: The sheet and the encoding.
        extras: The named columns. With None, the split, id and `train_only` columns are not read either.

    Raises:
        ColumnError: A column is missing or ambiguous.
        OtnnError: The file is malformed, exceeds a limit, or has no labeled row.
    """
    if Path(file).is_file() and Path(file).stat().st_size > MAX_FILE_BYTES:
        raise OtnnError(f"{file} exceeds the limit of {MAX_FILE_BYTES // 10**6:,} MB. Use a sample of its rows.")
    with open_table(file, text_column, options) as table:
        label_index = _select_label_column(table, label_column, extras or _NO_EXTRA_COLUMNS)
        columns = ["" if index == label_index else name for index, name in enumerate(table.columns)]
        named_indices = _select_extra_columns(table, extras) if extras else {}
        split_indices = find_columns(columns, SPLIT_NAMES) if extras else []
        score_indices = find_score_columns(columns)
        collected = _collect_rows(
            table,
            label_index,
            [*named_indices.values(), *split_indices, *score_indices],
            unescapes=not options.is_format_1_file,
        )
    label_column = table.columns[label_index]
    if not collected.labels:
        raise OtnnError(f"No row of {table.source_name} has both a text and a label in '{label_column}'.")

    values = collected.values
    split_column, split_names = _parse_split_column(
        [columns[index] for index in split_indices], [values[index] for index in split_indices], table.source_name
    )
    extra_values = {name: values[index] for name, index in named_indices.items()}
    rows = pd.DataFrame(
        {"text": values[table.text_index], "part": split_names} | extra_values, collected.row_numbers, dtype="str"
    )
    rows.insert(1, "label", pd.Series(_unify_cell_spellings(collected.labels), rows.index, object))
    if "group" in rows:
        rows["group"] = _convert_values(rows["group"], _normalize_group)
    if "train_only" in rows:
        rows["train_only"] = _convert_values(rows["train_only"], clean_label).isin(["1", "true"])
    score_columns = [
        columns[index] for index in score_indices if is_model_score_column(columns[index], values[index], table.columns)
    ]
    return LabeledFile(
        rows=rows,
        text_column=table.text_column,
        label_column=label_column,
        split_column=split_column,
        group_column=table.columns[named_indices["group"]] if "group" in named_indices else None,
        kept_columns=tuple(name for name in named_indices if name not in ("id", "group", "train_only")),
        score_column=next(iter(score_columns), None),
        negative_labels=table.negative_labels,
        missing_text_count=collected.missing_text_count,
        missing_label_count=collected.missing_label_count,
        description=table.description,
    )


def split_label_cell(cell: LabelCell) -> tuple[str, ...]:
    return cell if isinstance(cell, tuple) else (cell,)


def unify_spellings(labels: Sequence[str]) -> list[str]:
    """Give labels that differ only in case or whitespace their most frequent spelling, regardless of row order."""
    counts = Counter(labels)
    ascending_labels = sorted(counts, key=lambda label: (counts[label], label))
    spellings = map_spellings(counts, ascending_labels)
    return [spellings[label] for label in labels]


def _unify_cell_spellings(cells: Sequence[LabelCell]) -> list[LabelCell]:
    labels = [label for cell in cells for label in split_label_cell(cell)]
    spellings = dict(zip(labels, unify_spellings(labels), strict=True))
    unified_cells = {cell: _build_label_cell(map(spellings.__getitem__, split_label_cell(cell))) for cell in set(cells)}
    return [unified_cells[cell] for cell in cells]


def _build_label_cell(labels: Iterable[str]) -> LabelCell:
    distinct_labels = sorted(set(labels) - {""})
    return tuple(distinct_labels) if len(distinct_labels) > 1 else "".join(distinct_labels)


def _convert_values(values: pd.Series, convert: Callable[[str], str]) -> pd.Series:
    return values.map({value: convert(value) for value in values.unique()})


def _normalize_group(value: str) -> str:
    """Make a group's value independent of the export: 7.0 is 7, case is ignored, and a missing value is ""."""
    return clean_label(value).casefold()


def _collect_rows(table: Table, label_index: int, extra_indices: Sequence[int], unescapes: bool) -> _CollectedRows:
    def read_cell(cell: Any) -> str:
        return unescape_csv_formula(format_cell(cell)) if unescapes else format_cell(cell)

    @lru_cache(maxsize=1_000)
    def read_label_cell(*values: str) -> LabelCell:
        return _build_label_cell(clean_label(read_cell(value)) for value in values)

    collected = _CollectedRows({index: [] for index in (table.text_index, *extra_indices)})
    row_number = character_count = 0
    for chunk in table.iterate_chunks(10_000):
        if row_number + len(chunk) > MAX_ROW_COUNT:
            raise OtnnError(f"{table.source_name} exceeds the limit of {MAX_ROW_COUNT:,} rows. Use a sample of them.")
        texts = table.extract_texts(chunk)
        character_count += sum(map(len, texts))
        if character_count > MAX_FILE_BYTES:  # A compressed file passes the check of its size.
            limit = f"{MAX_FILE_BYTES:,} characters"
            raise OtnnError(f"{table.source_name} exceeds the limit of {limit}. Use a sample of its rows.")
        for text, row in zip(texts, chunk, strict=True):
            row_number += 1
            label = read_label_cell(*map(format_cell, split_label_cell(table.extract_label(row, label_index))))
            if text.strip() and label:
                collected.row_numbers.append(row_number)
                collected.labels.append(label)
                for index, values in collected.values.items():
                    values.append(read_cell(text if index == table.text_index else row[index]))
            elif text.strip():
                collected.missing_label_count += 1
            elif count_filled_cells(row):
                collected.missing_text_count += 1
    return collected


def _select_extra_columns(table: Table, extras: ExtraColumns) -> dict[str, int]:
    """Return the index in `table` of each extra column of `LabeledFile.rows`."""
    requests = {name: (name, False) for name in ("id", "train_only", *extras.optional_kept)}
    requests |= {name: (name, True) for name in extras.kept}
    if group_column := extras.group or extras.optional_group:
        requests["group"] = (group_column, extras.group is not None)

    indices = {}
    for output_name, (name, is_required) in requests.items():
        exact_indices = [index for index, column in enumerate(table.columns) if column == name]
        if matches := exact_indices or find_columns(table.columns, {normalize_column_name(name)}):
            indices[output_name] = matches[0]
        elif is_required:
            raise ColumnError(f"{table.source_name} has no column {name!r}; it has {format_values(table.columns)}.")
    return indices


def _select_label_column(table: Table, requested_name: str | None, extras: ExtraColumns) -> int:
    columns = table.columns
    if len(columns) == 1:
        raise ColumnError(f"{table.source_name} has texts but no labels. Use a table with 'text' and 'label'.")
    candidate_indices = find_columns(columns, LABEL_NAMES) or find_columns(columns, FALLBACK_LABEL_NAMES)
    extra_names = {normalize_column_name(name) for name in (extras.group, *extras.kept) if name}
    reserved_indices = {table.text_index, *find_columns(columns, ID_NAMES | SPLIT_NAMES | extra_names)}
    remaining_indices = [index for index in range(len(columns)) if index not in reserved_indices]
    if not candidate_indices and len(remaining_indices) == 1:
        candidate_indices = remaining_indices
    label_index = select_column(columns, requested_name, candidate_indices, "label", table.source_name)
    if label_index == table.text_index:
        raise ColumnError(f"'{columns[label_index]}' cannot be both the text and the label. Set --label-column.")
    return label_index


def _parse_split_column(
    columns: Sequence[str], column_values: Sequence[Sequence[str]], source_name: str
) -> tuple[str | None, list[str] | str]:
    """Return the split column's name and each row's split name, or (None, "") if there is no such column.

    A column named "split" takes precedence and must be valid. Another candidate, such as "set", is used only if valid.
    """
    candidates = sorted(
        zip(columns, column_values, strict=True), key=lambda candidate: normalize_column_name(candidate[0]) != "split"
    )
    for column, values in candidates:
        split_names = {value: _CANONICAL_SPLIT_NAMES.get(normalize_label(value)) for value in set(values)}
        invalid_values = sorted(value for value, split_name in split_names.items() if split_name is None)
        if invalid_values and normalize_column_name(column) == "split":
            remedy = "Write train, validation or test there, or rename the column."
            raise OtnnError(f"The column '{column}' of {source_name} has {format_values(invalid_values, 3)}. {remedy}")
        if not invalid_values and any(split_names.values()):
            return column, [split_names[value] or "" for value in values]
    return None, ""
