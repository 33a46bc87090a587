"""The stored record of a study. Reading it does not import Optuna."""

from typing import Any, Literal

from pydantic import Field

from otnn.storage.records import Record, VersionedRecord

STUDY_FILE = "study.json"


class TrialRecord(Record):
    number: int
    state: Literal["complete", "pruned", "fail"]
    value: float | None
    params: dict[str, Any]
    intermediate_values: list[tuple[int, float]] = Field(alias="steps")
    """The step and the objective's value at each validation."""
    reason: str
    """Why the trial failed; empty otherwise."""
    started_at: float = Field(alias="started")
    finished_at: float = Field(alias="finished")


class StudyRecord(VersionedRecord):
    DESCRIPTION = "study"

    name: str
    title: str
    note: str
    """The target corpus's note."""
    objective: str
    best_trial_number: int | None = Field(alias="best")
    win_rate: float | None = Field(alias="wins")
    """The fraction of bootstrap resamples in which the best trial beats the first."""
    selected_values: dict[str, Any] = Field(alias="values")
    """The settings to train with; empty if the defaults stay."""
    trials: list[TrialRecord]
