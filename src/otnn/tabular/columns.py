"""Detection of a table's header row and of its text, label and split columns."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import count
from statistics import fmean
from typing import Any

from otnn.errors import OtnnError

HEADER_SEARCH_ROW_COUNT = 20
# A column with one of these names may instead contain a moderator's notes, or the post that a text replies to.
_AMBIGUOUS_TEXT_NAMES = frozenset(
    {"comment", "comments", "message", "messages", "post", "review", "kommentar", "nachricht", "commentaire"}
    | {"comentario", "comentário", "mensaje", "commento", "комментарий", "评论", "コメント"}
)
TEXT_NAMES = _AMBIGUOUS_TEXT_NAMES.union(
    {"text", "texts", "commenttext", "commentbody", "messagetext", "tweet", "tweettext", "fulltext", "posttext"},
    {"body", "content", "sentence", "testcase", "texte", "texto", "testo", "tekst", "текст", "文本"},
)
LABEL_NAMES = frozenset({"label", "labels"})
# Used only if no column is named "label".
FALLBACK_LABEL_NAMES = frozenset(
    {"class", "category", "labelgold", "goldlabel", "annotation", "verdict", "decision", "y"}
    | {prefix + word for prefix in ("", "is") for word in ("hate", "hateful", "toxic", "offensive", "abusive")}
)
SPLIT_NAMES = frozenset({"split", "partition", "subset", "set", "part"})
ID_NAMES = frozenset({"", "id", "index", "unnamed:0"})
# The first letter of a word, or a character of a script that has no spaces.
_WORD = re.compile(r"(?<!\S)[^\W\d_]|[\u3040-\u9fff]")
_MIN_PROSE_WORD_COUNT = 3


class ColumnError(OtnnError):
    """A required column is missing or ambiguous."""


def normalize_column_name(name: Any) -> str:
    """Casefold `name` and remove its whitespace, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


def find_columns(columns: Sequence[Any], names: Collection[str]) -> list[int]:
    """Return the indices of the `columns` whose normalized name is in `names`."""
    return [index for index, column in enumerate(columns) if normalize_column_name(column) in names]


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Give each repetition of a name the first unused suffix of _2, _3 and so on."""
    used_names = set(names)
    unique_names: dict[str, None] = {}
    for name in names:
        if name in unique_names:
            name = next(f"{name}_{number}" for number in count(2) if f"{name}_{number}" not in used_names)
            used_names.add(name)
        unique_names[name] = None
    return list(unique_names)


def count_filled_cells(row: Sequence[Any]) -> int:
    return sum(cell is not None and str(cell).strip() != "" for cell in row)


def has_text_column(columns: Sequence[Any], text_column: str | None) -> bool:
    """Return whether `columns` has `text_column`, or any of `TEXT_NAMES` if that is None."""
    return bool(find_columns(columns, TEXT_NAMES if text_column is None else {normalize_column_name(text_column)}))


def find_header(rows: Sequence[Sequence[Any]], text_column: str | None, source_name: str) -> int | None:
    """Return the index of the row that names the text column, or else of one that names a label or id column.

    Below another row of several cells, a word such as "comment" may be data. It then counts only if it is
    `text_column`, or if its row also names a label or id column.

    Raises:
        ColumnError: The first row may be either a title or the header of a single column.
    """
    single_name_index = labeled_index = None
    is_below_titles = True
    for index, row in enumerate(rows[:HEADER_SEARCH_ROW_COUNT]):
        has_text_name = has_text_column(row, text_column)
        if count_filled_cells(row[1:]):
            has_label_or_id = count_filled_cells(row) > 1 and bool(find_columns(row, LABEL_NAMES | {"id"}))
            if has_text_name and (has_label_or_id or text_column is not None):
                return index
            if has_text_name and is_below_titles:
                if single_name_index is None:
                    return index
                names = format_values([rows[single_name_index][0], row[find_columns(row, TEXT_NAMES)[0]]])
                raise ColumnError(f"{source_name} has several possible headers: {names}. Choose with --text-column.")
            if has_label_or_id and labeled_index is None:
                labeled_index = index
            is_below_titles = False
        elif has_text_name and is_below_titles and single_name_index is None:
            single_name_index = index
    if single_name_index is not None and (text_column is not None or labeled_index is None):
        return single_name_index
    return labeled_index


def select_first_table_row(rows: Iterable[Sequence[Any]]) -> Sequence[Any]:
    """Return the first row with a value beyond its first cell, or else the first row."""
    return max(rows, key=lambda row: count_filled_cells(row[1:]) > 0, default=[])


def find_text_candidates(columns: Sequence[str], sample_rows: Sequence[Sequence[Any]]) -> list[int]:
    """Return the indices of the columns with a text name and, if that name is ambiguous, of the others with prose."""
    indices = find_columns(columns, TEXT_NAMES)
    if not find_columns(columns, _AMBIGUOUS_TEXT_NAMES):
        return indices
    label_indices = find_columns(columns, LABEL_NAMES | FALLBACK_LABEL_NAMES)
    return [
        index
        for index in range(len(columns))
        if index in indices or (index not in label_indices and _is_prose([row[index] for row in sample_rows]))
    ]


def _is_prose(cells: Sequence[Any]) -> bool:
    word_counts = [len(_WORD.findall(cell[:200])) for cell in cells if isinstance(cell, str) and cell.strip()]
    return bool(word_counts) and fmean(word_counts) >= _MIN_PROSE_WORD_COUNT


def select_column(
    columns: Sequence[str], requested_name: str | None, candidate_indices: list[int], role: str, source_name: str
) -> int:
    """Return the index of the column `requested_name`, or else the only one of `candidate_indices`.

    Raises:
        ColumnError: No column matches, or several do. The message calls it the `role` column of `source_name`.
    """
    if requested_name is not None:
        exact_indices = [index for index, column in enumerate(columns) if column == requested_name]
        candidate_indices = exact_indices or find_columns(columns, {normalize_column_name(requested_name)})
    if not candidate_indices:
        raise build_missing_column_error(columns, requested_name, role, source_name)
    if len(candidate_indices) > 1:
        names = [columns[index] for index in candidate_indices]
        remedy = "Rename one" if len(set(names)) == 1 else f"Choose with --{role}-column"
        raise ColumnError(f"{source_name} has several {role} columns: {format_values(names)}. {remedy}.")
    return candidate_indices[0]


def build_missing_column_error(
    columns: Sequence[Any], requested_name: str | None, role: str, source_name: str
) -> ColumnError:
    if requested_name is None:
        cause = f"Found no {role} column in {source_name}"
    else:
        cause = f"{source_name} has no column {requested_name!r}"
    remedy = f"Name the column with --{role}-column, or start the file with a header that has '{role}'."
    return ColumnError(f"{cause}; its columns are {format_values(columns)}. {remedy}")


def format_values(values: Sequence[Any], max_count: int = 12) -> str:
    """Format values from a user's file for an error message: quoted, truncated and on one line."""
    quoted_values = [repr(str(value)[:40]) for value in values[:max_count]]
    if len(values) > max_count:
        quoted_values.append("...")
    return ", ".join(quoted_values)
