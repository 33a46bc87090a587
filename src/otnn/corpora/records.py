"""The stored JSON records of corpora."""

from pydantic import Field

from otnn.core.labels import LabelSchema
from otnn.storage.records import Record, VersionedRecord

OPTIONS_FILE = "reading.json"
ROWS_FILE = "rows.parquet"


class CorpusRecord(Record):
    """The content of `corpus.json`: a parsed corpus without its rows."""

    name: str
    flags: tuple[str, ...]
    credit: str
    license: str = Field(alias="licence")
    note: str
    is_user_corpus: bool = Field(alias="own")
    labels: LabelSchema
    has_joint_rows: bool = Field(alias="family")


class AddedFile(Record):
    """One file that was added to a user corpus, and how it was read. Equal values give equal rows."""

    file_name: str = Field("", alias="file")
    """Format 1 only: the name of the file's copy."""
    sha256: str
    sheet: str | None = None
    text_column: str
    label_column: str
    group_column: str | None = None
    kept_columns: tuple[str, ...] = ()
    ignored_labels: tuple[str, ...] = Field((), alias="ignored")


class ReadingOptions(VersionedRecord):
    """The content of a user corpus's `reading.json`."""

    CURRENT_FORMAT = 2
    DESCRIPTION = "user corpus"

    files: tuple[AddedFile, ...]
    """In the order in which they were added."""
    positive_labels: tuple[str, ...] = Field(alias="positive")
    negative_labels: tuple[str, ...] = Field((), alias="negative")
    """Absent in format 1, where every label that is not positive is negative."""
    ignored_labels: tuple[str, ...] = Field((), alias="ignored")
