"""Writing and reading the files of the table reader's tests."""

from pathlib import Path

from otnn.tabular.options import ReadOptions
from otnn.tabular.reader import open_table

SAMPLE_DIRECTORY = Path(__file__).parent / "tabular" / "files"


def write_file(directory, content, name="file.csv"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


def load_table(path, text_column=None, **options):
    """Return the table and all of its rows."""
    with open_table(path, text_column, ReadOptions(**options)) as table:
        return table, [row for chunk in table.iterate_chunks(2) for row in chunk]


def read_table(path, text_column=None, **options):
    table, rows = load_table(path, text_column, **options)
    return table.columns, rows


def read_texts(path, text_column=None, **options):
    table, rows = load_table(path, text_column, **options)
    return table.extract_texts(rows)
