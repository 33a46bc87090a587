"""Selection of the reader for a text file or standard input: JSON, a delimited table or one text per line."""

import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from otnn.errors import OtnnError
from otnn.tabular.columns import (
    HEADER_SEARCH_ROW_COUNT,
    ID_NAMES,
    LABEL_NAMES,
    build_missing_column_error,
    find_columns,
    has_text_column,
)
from otnn.tabular.content import TableContent
from otnn.tabular.delimited import Layout, detect_layout, read_delimited, split_first_row, split_line
from otnn.tabular.json_tables import collect_line_keys, is_json_lines, read_json_document, read_json_lines
from otnn.tabular.text_source import TextSource

PLAIN_TEXT_SUFFIX = ".txt"
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_JSON_START = re.compile(r'\s*[\[{][\s\[{]*"')
_KEY_SEARCH_LINE_COUNT = 1_000


def read_text_stream(
    stream: io.BufferedIOBase, source_name: str, suffix: str, text_column: str | None, encoding: str | None
) -> TableContent:
    """Read `stream` in the format of `suffix`. For `PLAIN_TEXT_SUFFIX`, its first lines determine the format."""
    start_offset = stream.tell() if stream.seekable() else None
    source = TextSource(stream, source_name, encoding)
    lines = source.iterate_lines()
    first_lines = list(islice(lines, HEADER_SEARCH_ROW_COUNT))
    is_json = suffix in _JSON_SUFFIXES or (suffix == PLAIN_TEXT_SUFFIX and _JSON_START.match("".join(first_lines)))

    if is_json and is_json_lines(first_lines):
        if start_offset is None:
            first_lines += islice(lines, _KEY_SEARCH_LINE_COUNT)
            columns = collect_line_keys(first_lines, source_name)
        else:
            columns = collect_line_keys(chain(first_lines, lines), source_name)
            stream.seek(start_offset)
            first_lines, lines = [], TextSource(stream, source_name, encoding).iterate_lines()
        content = read_json_lines(chain(first_lines, lines), columns, source_name)
    elif is_json:
        content = read_json_document(chain(first_lines, lines), text_column, source_name)
    elif suffix == PLAIN_TEXT_SUFFIX:
        content = _read_table_or_lines(first_lines, lines, text_column, source_name)
    else:
        content = _read_table(first_lines, lines, text_column, source_name)
    return content._replace(details=(*source.details, *content.details))


def _read_table(
    first_lines: Sequence[str], other_lines: Iterable[str], text_column: str | None, source_name: str
) -> TableContent:
    if not "".join(first_lines).strip():
        raise OtnnError(f"{source_name} is empty. It needs a header and one row for each text.")
    if layout := detect_layout(first_lines, text_column, source_name):
        return read_delimited(chain(first_lines, other_lines), layout, source_name)
    raise build_missing_column_error(split_first_row(first_lines), text_column, "text", source_name)


def _read_table_or_lines(
    first_lines: Sequence[str], other_lines: Iterable[str], text_column: str | None, source_name: str
) -> TableContent:
    """Read a table if there is a header, and else one text per line. A `text_column` of "text" allows either."""
    layout = detect_layout(first_lines, text_column, source_name)
    if text_column == "text":
        is_table = layout is not None and has_text_column(layout.columns, text_column)
    elif text_column is not None:
        is_table = bool(first_lines)
    else:
        is_tab_delimited = len(first_lines) > 1 and all("\t" in line.strip() for line in first_lines[:2])
        is_table = is_tab_delimited or (layout is not None and _is_plausible_header(layout, first_lines))
    if is_table:
        return _read_table(first_lines, other_lines, text_column, source_name)
    rows = ([line.rstrip("\r\n")] for line in chain(first_lines, other_lines))
    return TableContent([text_column or "text"], rows, ("one text per line",))


def _is_plausible_header(layout: Layout, first_lines: Sequence[str]) -> bool:
    """Distinguish a header from a text such as "nice, post", by its other names or by the rows below it."""
    if find_columns(layout.columns, (LABEL_NAMES | ID_NAMES) - {""}):
        return True
    if "".join(first_lines[: layout.header_index]).strip():
        return False
    if ", " not in first_lines[layout.header_index]:
        return True
    data_lines = [line for line in first_lines[layout.header_index + 1 :] if line.strip()]
    matching_count = sum(len(split_line(line, layout.delimiter)) == len(layout.columns) for line in data_lines)
    return 2 * matching_count > len(data_lines)
