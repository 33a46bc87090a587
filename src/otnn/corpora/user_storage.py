"""The directory of a user corpus. Format 2 stores one table; format 1 stored a copy of each added file."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from otnn.core.labels import map_spellings
from otnn.corpora.corpus import add_text_hashes
from otnn.corpora.label_sides import LabelSides
from otnn.corpora.records import OPTIONS_FILE, ROWS_FILE, AddedFile, ReadingOptions
from otnn.corpora.user_labels import build_label_schema
from otnn.errors import OtnnError
from otnn.storage.files import write_atomically
from otnn.tabular.labeled import read_labeled_file
from otnn.tabular.options import FORMAT_1_READ_OPTIONS

RESERVED_COLUMNS = ("text", "label", "split", "part", "key", "train_only", "group", "split_key", "split_name")


@dataclass(frozen=True, eq=False)
class StoredCorpus:
    rows: pd.DataFrame
    """The columns `text`, `label` (a string), `part` and `key`. Where they are used, also `train_only`, `group` and
    `split_key` (both "" for none), the file's `id`, and the columns that the user named."""
    sides: LabelSides
    files: tuple[AddedFile, ...]
    """In the order in which they were added."""


def read_stored_corpus(directory: Path) -> StoredCorpus:
    if not (directory / OPTIONS_FILE).is_file():
        raise OtnnError(
            f"{directory} has no {OPTIONS_FILE}, so it is not a corpus. Move it out of data/, run `dvc add data`, "
            "then add its file with `otnn data add NAME FILE`."
        )
    options = ReadingOptions.read(directory / OPTIONS_FILE)
    if options.format == 1:
        return _read_format_1(directory, options)
    rows = pd.read_parquet(directory / ROWS_FILE).rename(columns={"split": "part"})
    sides = LabelSides(options.positive_labels, options.negative_labels, options.ignored_labels)
    return StoredCorpus(add_text_hashes(rows), sides, options.files)


def write_stored_corpus(corpus: StoredCorpus, directory: Path) -> None:
    """Create `directory` atomically, in the current format. The order of the rows has no effect on its bytes."""
    rows = corpus.rows.sort_values(["key", "text", "part", "label"]).drop(columns="key")
    options = ReadingOptions(
        format=ReadingOptions.CURRENT_FORMAT,
        files=corpus.files,
        positive_labels=corpus.sides.positive,
        negative_labels=corpus.sides.negative,
        ignored_labels=corpus.sides.ignored,
    )
    with write_atomically(directory) as temporary_directory:
        temporary_directory.mkdir()
        rows.rename(columns={"part": "split"}).to_parquet(temporary_directory / ROWS_FILE, index=False)
        options.write(temporary_directory / OPTIONS_FILE)


def _read_format_1(directory: Path, options: ReadingOptions) -> StoredCorpus:
    """Read the copied files by the rules that created the corpus, which keep every row in its class and split."""
    rows, *appended_tables = (_read_format_1_file(directory, file) for file in options.files)
    for appended_rows in appended_tables:
        spellings = map_spellings(appended_rows["label"].unique(), rows["label"].unique())
        appended_rows["label"] = appended_rows["label"].map(spellings)

        is_replaced = rows["key"].isin(appended_rows["key"])
        replaced_rows = rows[is_replaced]
        previous_splits = dict(sorted(zip(replaced_rows["key"], replaced_rows["part"], strict=True)))
        appended_rows["part"] = [
            split_name or previous_splits.get(text_hash, "")
            for text_hash, split_name in zip(appended_rows["key"], appended_rows["part"], strict=True)
        ]
        rows = pd.concat([rows[~is_replaced], appended_rows], ignore_index=True).fillna("")

    sides = LabelSides.from_schema(build_label_schema(rows["label"].unique(), options.positive_labels))
    files = tuple(
        AddedFile(sha256=file.sha256, text_column=file.text_column, label_column=file.label_column)
        for file in options.files
    )
    return StoredCorpus(rows.reset_index(drop=True), sides, files)


def _read_format_1_file(directory: Path, file: AddedFile) -> pd.DataFrame:
    labeled_file = read_labeled_file(
        directory / file.file_name, file.text_column, file.label_column, options=FORMAT_1_READ_OPTIONS
    )
    rows = labeled_file.rows
    return add_text_hashes(rows[rows.columns.intersection(["text", "label", "part", "id"])].astype("str"))
