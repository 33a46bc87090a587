"""The base class of stored JSON records."""

import json
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from otnn.errors import OtnnError
from otnn.storage.files import read_json, write_json


class Record(BaseModel):
    """A frozen model whose aliases are the stored keys, so a field can be renamed without a new file format.

    Unknown keys are preserved and absent optional keys stay absent, so a record is written back as it was read.
    """

    model_config = ConfigDict(
        frozen=True, extra="allow", validate_by_name=True, serialize_by_alias=True, defer_build=True
    )

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON value, under the stored keys."""
        return self.model_dump(mode="json", exclude_unset=True)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with the fields in `changes` replaced."""
        return self.model_copy(update=changes)


class VersionedRecord(Record):
    """A record that is a whole file and carries a format number."""

    CURRENT_FORMAT: ClassVar[int] = 1
    DESCRIPTION: ClassVar[str]
    """The record's name in error messages."""

    format: int

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read and validate `path`.

        Raises:
            OtnnError: The file is malformed, or its format is newer than `CURRENT_FORMAT`.
        """
        try:
            stored = read_json(path)
        except json.JSONDecodeError as error:
            raise OtnnError(f"{path} is not valid JSON: {error}.") from None
        stored_format = stored.get("format") if isinstance(stored, dict) else None
        if isinstance(stored_format, int) and stored_format > cls.CURRENT_FORMAT:
            raise OtnnError(
                f"{path} has {cls.DESCRIPTION} format {stored_format}, from a newer otnn; "
                f"this version reads up to format {cls.CURRENT_FORMAT}. Upgrade otnn."
            )
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"])) or "top level"
            raise OtnnError(f"{path} is not a valid {cls.DESCRIPTION} record: {key}: {problem['msg']}.") from None

    def write(self, path: Path) -> None:
        write_json(path, self.to_dict())
