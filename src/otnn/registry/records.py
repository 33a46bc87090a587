"""The stored records of the promotion history."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from otnn.storage.records import Record, VersionedRecord

HISTORY_FILE = "history.json"

type PromotionAction = Literal["promote", "rollback", "alias"]


class PromotionEvent(Record):
    """One change of the champion."""

    timestamp: str = Field(alias="at")
    """ISO 8601 in UTC, with microseconds. It identifies the event."""
    action: PromotionAction
    """`alias` means that a user set the alias in MLflow."""
    run_key: str = Field(alias="key")
    version_number: int = Field(alias="version")
    """The new champion's version number at that time. A restored registry may number it differently."""
    note: str

    def format_time(self) -> str:
        return f"{datetime.fromisoformat(self.timestamp):%Y-%m-%d %H:%M} UTC"


class HistoryRecord(VersionedRecord):
    """The content of `history.json`."""

    DESCRIPTION = "promotion history"

    events: list[PromotionEvent]
    """Oldest first."""
