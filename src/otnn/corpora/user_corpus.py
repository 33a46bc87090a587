"""User corpora: adding a labeled file to one, and building a `Corpus` from its stored rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from otnn.core.labels import BOOLEAN_LABELS, LabelSchema, clean_label, map_spellings, normalize_label
from otnn.corpora.appending import AppendResult, append_rows, drop_unused_columns
from otnn.corpora.corpus import OPTIONAL_COLUMNS, Corpus, add_text_hashes, complete_rows, resolve_split_columns
from otnn.corpora.label_sides import (
    NO_SIDES,
    LabelSides,
    add_boolean_sides,
    are_boolean_labels,
    complete_sides,
    count_labels,
    is_conventional_label_column,
)
from otnn.corpora.records import AddedFile
from otnn.corpora.splits import split_target
from otnn.corpora.summary import CorpusSummary
from otnn.corpora.user_labels import (
    build_label_schema,
    build_schema_from_sides,
    reject_absent_positives,
    reject_small_classes,
)
from otnn.corpora.user_storage import RESERVED_COLUMNS, StoredCorpus, read_stored_corpus, write_stored_corpus
from otnn.corpora.votes import merge_votes
from otnn.errors import OtnnError
from otnn.storage.hashing import hash_file
from otnn.tabular.columns import ColumnError, format_values
from otnn.tabular.labeled import ExtraColumns, LabeledFile, read_labeled_file, unify_spellings
from otnn.tabular.options import DEFAULT_READ_OPTIONS, ReadOptions
from otnn.tabular.reader import build_missing_file_error, format_cell


@dataclass(frozen=True)
class AddOptions:
    """The options of `otnn data add`. When appending, the columns and `sides` extend those of the corpus."""

    read_options: ReadOptions = DEFAULT_READ_OPTIONS
    text_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    kept_columns: tuple[str, ...] = ()
    sides: LabelSides = NO_SIDES
    is_train_only: bool = False


def validate_corpus_name(name: str) -> None:
    """Require a name that is valid as a directory, as a YAML string and as a registered model's name."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) or name.lower() in ("null", "true", "false"):
        raise OtnnError(f"{name!r} cannot name a corpus. Use a letter, then up to 63 letters, digits, '-' or '_'.")


def add_user_corpus(
    name: str, path: Path, directory: Path, options: AddOptions, previous_directory: Path | None = None, seed: int = 0
) -> CorpusSummary:
    """Validate a labeled file and create the corpus directory atomically.

    Args:
        name: The corpus's name.
        path: The table to add.
        directory: The output directory.
        options: How to read the table.
        previous_directory: The directory of the corpus to append to, in any format.
        seed: The seed of the split.

    Raises:
        OtnnError: The name, the file or the resulting classes are invalid.
    """
    validate_corpus_name(name)
    if not path.is_file():
        raise build_missing_file_error(path)
    previous = read_stored_corpus(previous_directory) if previous_directory else None
    file = _read_added_file(path, options, previous.files if previous else ())
    sides = _resolve_sides(file, options.sides, previous)
    added_rows, vote_counts = merge_votes(
        _mark_train_only_rows(file, options), sides, sides.get_side if sides.positive else normalize_label
    )
    description = _describe_file(path, file, options, sides)
    is_repeated_file = previous is not None and description.model_dump() in [old.model_dump() for old in previous.files]

    if previous is None:
        result = AppendResult(drop_unused_columns(added_rows), len(added_rows), 0, 0)
    elif is_repeated_file:
        result = AppendResult(previous.rows, 0, 0, 0)
    else:
        result = append_rows(previous.rows, _respell_labels(added_rows, previous), seed)
        _require_group_column(file, previous, result.new_count)
    files = (*(previous.files if previous else ()), *([] if is_repeated_file else [description]))
    stored = StoredCorpus(result.rows, sides, files)

    _require_random_rows(stored.rows, file)
    corpus = _build_stored_corpus(name, stored)
    reject_small_classes(corpus.labels.names, Counter(corpus.rows["label"].tolist()), file.label_column)
    summary = CorpusSummary(corpus, split_target(corpus, None, seed), file, vote_counts, result, is_repeated_file)
    write_stored_corpus(stored, directory)
    return summary


def read_user_corpus(name: str, directory: Path) -> Corpus:
    return _build_stored_corpus(name, read_stored_corpus(directory))


def build_corpus_from_lists(
    name: str, texts: Iterable[Any], labels: Iterable[Any], positive_labels: Sequence[Any] = ()
) -> Corpus:
    """Build a corpus with a row for each text. The labels outside `positive_labels` are negative, as 0 is beside 1."""
    formatted_texts = [format_cell(text) for text in texts]
    cleaned_labels = [clean_label(label) for label in labels]
    if len(formatted_texts) != len(cleaned_labels):
        raise OtnnError(
            f"Got {len(formatted_texts):,} texts and {len(cleaned_labels):,} labels. Give one label for each text."
        )
    rows = pd.DataFrame({"text": formatted_texts, "label": unify_spellings(cleaned_labels), "part": ""}, dtype="str")
    rows = rows[(rows["text"].str.strip() != "") & (rows["label"] != "")]
    distinct_labels = rows["label"].unique()
    if not positive_labels and are_boolean_labels(distinct_labels):
        positive_labels = [label for label in distinct_labels if BOOLEAN_LABELS[normalize_label(label)]]
    return _build_corpus(name, add_text_hashes(rows), build_label_schema(distinct_labels, positive_labels))


def _read_added_file(path: Path, options: AddOptions, stored_files: Sequence[AddedFile]) -> LabeledFile:
    """Read `path` by the columns of the stored files, where it has them."""
    if reserved_names := [name for name in options.kept_columns if name in RESERVED_COLUMNS]:
        raise OtnnError(f"--keep-column {format_values(reserved_names)}: otnn uses that name. Rename the column.")
    extra_columns = ExtraColumns(
        group=options.group_column,
        kept=options.kept_columns,
        optional_group=_get_group_column(stored_files),
        optional_kept=tuple(name for file in stored_files for name in file.kept_columns),
    )

    def read_file(text_column: str | None, label_column: str | None) -> LabeledFile:
        return read_labeled_file(path, text_column, label_column, options=options.read_options, extras=extra_columns)

    if stored_files:
        last_file = stored_files[-1]
        with suppress(ColumnError):
            return read_file(
                options.text_column or last_file.text_column, options.label_column or last_file.label_column
            )
    return read_file(options.text_column, options.label_column)


def _get_group_column(stored_files: Sequence[AddedFile]) -> str | None:
    return next((file.group_column for file in reversed(stored_files) if file.group_column), None)


def _resolve_sides(file: LabeledFile, requested: LabelSides, previous: StoredCorpus | None) -> LabelSides:
    """Return the stored sides, extended by `requested`, with a side for every label if any label is positive."""
    file_counts = count_labels(file.rows["label"])
    stored_sides = previous.sides if previous else NO_SIDES
    stored_counts = Counter(previous.rows["label"].tolist() if previous else ())
    stored_labels = [*stored_sides.positive, *stored_sides.negative, *stored_counts]

    if previous is None or _may_invert_boolean_labels(file, file_counts, previous):
        requested = add_boolean_sides(requested, file_counts, file.label_column)
    reject_absent_positives(requested.positive, sorted({*file_counts, *stored_labels}, key=normalize_label))
    sides = stored_sides.extend(requested)
    if ignored_labels := [label for label in stored_counts if sides.get_side(label) == "ignored"]:
        raise OtnnError(f"Stored rows have {format_values(ignored_labels)}, so --ignore cannot name it on --append.")

    spellings = map_spellings(file_counts, stored_labels)
    label_counts = stored_counts + Counter({spellings[label]: count for label, count in file_counts.items()})
    sides = complete_sides(sides, label_counts, file.label_column, file.negative_labels)
    return sides.respell([*file_counts, *stored_labels])


def _may_invert_boolean_labels(file: LabeledFile, labels: Iterable[str], previous: StoredCorpus) -> bool:
    """Return whether stored labels come from a new column, in which 1 could have the opposite meaning."""
    is_new_column = all(stored_file.label_column != file.label_column for stored_file in previous.files)
    has_stored_sides = all(previous.sides.get_side(label) for label in labels)
    return is_new_column and has_stored_sides and not is_conventional_label_column(file.label_column)


def _mark_train_only_rows(file: LabeledFile, options: AddOptions) -> pd.DataFrame:
    """Return the file's rows. A train-only row names no split, as that would affect which splits the hash supplies."""
    rows = file.rows.assign(train_only=True) if options.is_train_only or file.score_column else file.rows
    return rows.assign(part=rows["part"].mask(rows["train_only"], "")) if "train_only" in rows else rows


def _respell_labels(rows: pd.DataFrame, previous: StoredCorpus) -> pd.DataFrame:
    stored_labels = (*previous.sides.positive, *previous.sides.negative, *previous.rows["label"].unique())
    return rows.assign(label=rows["label"].map(map_spellings(rows["label"].unique(), stored_labels)))


def _describe_file(path: Path, file: LabeledFile, options: AddOptions, sides: LabelSides) -> AddedFile:
    """Describe the file and everything that decides which rows it gives."""
    labels = count_labels(file.rows["label"])
    return AddedFile(
        sha256=hash_file(path),
        sheet=options.read_options.sheet,
        text_column=file.text_column,
        label_column=file.label_column,
        group_column=file.group_column,
        kept_columns=file.kept_columns,
        ignored_labels=tuple(sorted(label for label in labels if sides.get_side(label) == "ignored")),
    )


def _require_group_column(file: LabeledFile, previous: StoredCorpus, new_count: int) -> None:
    stored_column = _get_group_column(previous.files)
    if stored_column and new_count and not file.group_column:
        raise OtnnError(
            f"The corpus is grouped by {stored_column!r}, but this file has {new_count:,} new rows and no such column. "
            "Add the column, which may be empty, or name another with --group-column."
        )


def _require_random_rows(rows: pd.DataFrame, file: LabeledFile) -> None:
    if "train_only" not in rows or not rows["train_only"].all():
        return
    message = "Every row would be train-only, which leaves none to validate or test on."
    if file.score_column:
        raise OtnnError(
            f"{message} The column {file.score_column!r} has otnn's scores, so the rows may have been chosen by them. "
            "If they are a random sample, delete that column; otherwise add a random sample first, then --append."
        )
    raise OtnnError(f"{message} Add a random sample first, then this file with --append.")


def _build_stored_corpus(name: str, stored: StoredCorpus) -> Corpus:
    schema = build_schema_from_sides(stored.rows["label"].unique().tolist(), stored.sides)
    columns = stored.rows.columns.intersection(["text", "label", "part", "key", *OPTIONAL_COLUMNS])
    return _build_corpus(name, resolve_split_columns(stored.rows[columns]), schema)


def _build_corpus(name: str, rows: pd.DataFrame, schema: LabelSchema) -> Corpus:
    """Encode the labels and sort the rows by content, so that the order in the files has no effect."""
    class_indices = {member: index for index, members in enumerate(schema.members) for member in members}
    rows = rows.assign(label=rows["label"].map(class_indices))
    rows = rows.sort_values(["key", "text", "part", "label"])
    return Corpus(name, complete_rows(rows), schema, credit="your own data", license="your own terms")
