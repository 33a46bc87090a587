"""The record of the base model, and the location of its files. Importing this loads no numerical library."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field

from otnn.errors import OtnnError
from otnn.settings.schema import Settings
from otnn.storage.records import Record, VersionedRecord

BASE_NAME = "base"
RECORD_FILE = "base.json"
UPDATE_FILE = "update.npz"
HEADS_FILE = "heads.npz"
HASHES_FILE = "seen.npz"
HEAD_NAMES = ("overall", "hate", "sexism", "toxicity", "insult", "obscenity", "threat")


class SourceCredit(Record):
    name: str
    row_count: int = Field(alias="rows")
    credit: str
    license: str
    note: str


class BaseRecord(VersionedRecord):
    DESCRIPTION = "base model"

    key: str
    """A hash of the update and the heads."""
    encoder: str
    """The pretrained encoder, as `train.encoder` names it."""
    revision: str
    max_length: int
    source_share: float
    """The fraction of the stored update at which the heads were fitted."""
    preprocessing: dict[str, Any]
    windowing: dict[str, Any]
    sources: tuple[SourceCredit, ...]

    @property
    def pinned_encoder(self) -> str:
        """The encoder's name with its revision, unless it is a directory."""
        return self.encoder if Path(self.encoder).is_absolute() else f"{self.encoder}@{self.revision}"

    def matches_encoder(self, name: str) -> bool:
        return name in (self.encoder, self.pinned_encoder)


def get_base_directory() -> Path:
    """Return the directory that OTNN_BASE names, or else the packaged one."""
    return Path(os.environ.get("OTNN_BASE") or Path(__file__).with_name("files"))


def read_base_record() -> BaseRecord:
    path = get_base_directory() / RECORD_FILE
    if not path.is_file():
        raise OtnnError(f"{path.parent} is not a base model: it has no {RECORD_FILE}. Check OTNN_BASE.")
    return BaseRecord.read(path)


def pin_base_encoder(settings: Settings) -> Settings:
    """If `train.encoder` is the base model's, select the revision that the base model is an update of."""
    record = read_base_record()
    if settings.train.encoder != record.encoder:
        return settings
    return settings.model_copy(update={"train": settings.train.model_copy(update={"encoder": record.pinned_encoder})})
