"""The in-memory representation of a corpus, independent of its file format."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from otnn.core.labels import LabelSchema
from otnn.corpora.records import CorpusRecord
from otnn.storage.files import read_json, write_json
from otnn.storage.hashing import hash_values
from otnn.text.normalization import hash_string, hash_texts

COLUMNS = ["id", "text", "label", "key", "part"]
OPTIONAL_COLUMNS = ["train_only", "group", "split_key"]
_RECORD_FILE = "corpus.json"
_ROWS_FILE = "rows.parquet"
_JOINT_ROWS_FILE = "family.parquet"


@dataclass(frozen=True, eq=False)
class Corpus:
    """Labeled rows with their provenance."""

    name: str
    rows: pd.DataFrame
    """The columns are `id`, `text` (raw), `label` (an index into `labels.names`), `key` (the hash of the normalized
    text), `part` (the predefined split: "train", "validation", "test" or "") and a 0/1 column for each of `flags`.

    A user corpus has each of these only if a row needs it:

    - `train_only` (bool): the row was not sampled at random, so it may enter no validation, test or estimate.
    - `group` (str): rows with equal values stay in one split. A row that has no group holds its own `key` here.
    - `split_key` (str): the value whose hash selects the split, where that is neither `group` nor `key`.
    """
    labels: LabelSchema
    flags: tuple[str, ...] = ()
    credit: str = ""
    license: str = ""
    note: str = ""
    is_user_corpus: bool = True
    """False for a built-in corpus."""
    joint_rows: pd.DataFrame | None = None
    """For an OLID level, the rows of the joint corpus. All levels share the split of these."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the class names and of every id, text, label, flag, predefined split and optional column."""
        names = ("id", "text", "label", "part", *self.flags, *self.rows.columns.intersection(OPTIONAL_COLUMNS))
        column_values = {name: self.rows[name].tolist() for name in names}
        return hash_values(self.labels.names, self.labels.harmful, column_values)

    def save(self, directory: Path) -> None:
        """Write the corpus to `directory`. Equal corpora produce identical bytes."""
        record = CorpusRecord(
            name=self.name,
            flags=self.flags,
            credit=self.credit,
            license=self.license,
            note=self.note,
            is_user_corpus=self.is_user_corpus,
            labels=self.labels,
            has_joint_rows=self.joint_rows is not None,
        )
        write_json(directory / _RECORD_FILE, record.to_dict())
        self.rows.to_parquet(directory / _ROWS_FILE, index=False)
        if self.joint_rows is not None:
            self.joint_rows.to_parquet(directory / _JOINT_ROWS_FILE, index=False)

    @classmethod
    def load(cls, directory: Path) -> Self:
        record = CorpusRecord.model_validate(read_json(directory / _RECORD_FILE))
        return cls(
            name=record.name,
            rows=pd.read_parquet(directory / _ROWS_FILE),
            labels=record.labels,
            flags=record.flags,
            credit=record.credit,
            license=record.license,
            note=record.note,
            is_user_corpus=record.is_user_corpus,
            joint_rows=pd.read_parquet(directory / _JOINT_ROWS_FILE) if record.has_joint_rows else None,
        )


def add_text_hashes(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(key=pd.Series(hash_texts(rows["text"].tolist()), rows.index, "str"))


def resolve_split_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Fill in the defaults of stored rows: an empty `group` is the row's `key`, and an empty `split_key` its group."""
    defaults = rows["key"]
    for name in ("group", "split_key"):
        if name in rows:
            defaults = rows[name].mask(rows[name] == "", defaults)
            rows = rows.assign(**{name: defaults})
    return rows


def complete_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the missing `COLUMNS` to rows with `text` and `label`. Invalid ids are replaced by ids from the text hash."""
    rows = rows.reset_index(drop=True).astype({"label": "int64"})
    if "key" not in rows:
        rows = add_text_hashes(rows)
    if "part" not in rows:
        rows["part"] = ""
    has_valid_ids = "id" in rows and rows["id"].is_unique and rows["id"].str.fullmatch(r"[\w-]{1,40}").all()
    if not has_valid_ids:
        rows["id"] = pd.Series(_generate_ids(rows["key"].tolist()), dtype="str")
    extra_columns = [name for name in rows.columns if name not in COLUMNS]
    return rows[COLUMNS + extra_columns]


def _generate_ids(text_hashes: Iterable[str]) -> list[str]:
    """Return unique ids. The prefix keeps spreadsheets from parsing a hash such as 12e4567890123456 as a number."""
    counts: Counter[str] = Counter()
    ids = []
    for text_hash in text_hashes:
        counts[text_hash] += 1
        suffix = "" if counts[text_hash] == 1 else f"-{counts[text_hash]}"
        ids.append(f"t{text_hash}{suffix}")
    return ids


def hash_to_unit_interval(values: pd.Series, salt: object) -> pd.Series:
    """Map each value to a number in [0, 1) that depends only on that value and `salt`."""
    numbers = [int(hash_string(f"{salt}:{value}")[:13], 16) / 16**13 for value in values.tolist()]
    return pd.Series(numbers, index=values.index, dtype="float64")
