"""Typed records of how a model was trained. A run directory stores them, and a model carries a copy."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from otnn.core.labels import LabelSchema
from otnn.core.metrics import Scores
from otnn.storage.records import Record, VersionedRecord


class CorpusMetadata(Record):
    name: str
    hash: str
    row_counts: dict[str, int] = Field(alias="rows")
    """By split name."""
    credit: str
    license: str = Field(alias="licence")
    note: str
    removed_count: int = Field(0, alias="removed")
    """Target rows excluded from training because their text is in a held-out split."""


class DataMetadata(Record):
    target: CorpusMetadata
    source: CorpusMetadata | None

    def iterate_corpora(self) -> Iterator[tuple[str, CorpusMetadata]]:
        """Yield the role and the metadata of the target, then of the source if there is one."""
        yield "target", self.target
        if self.source:
            yield "source", self.source


class HardwareInfo(Record):
    device: str
    precision: str
    thread_count: int = Field(alias="threads")


class Int8Check(Record):
    """The change that int8 inference causes on the validation rows."""

    passed: bool
    score_change: float
    probability_change: float


class PredictionRates(Record):
    """Fractions of the validation rows."""

    by_label: dict[str, float] = Field(alias="labels")
    truncated: float


class RunRecord(VersionedRecord):
    """The content of `run.json`."""

    DESCRIPTION = "run"

    key: str
    name: str
    """The entry of `methods` that the run belongs to."""
    method: str
    source: str | None
    target: str
    seed: int
    encoder_revisions: dict[str, str] = Field(alias="encoders")
    commit: str
    hardware: HardwareInfo
    int8_check: Int8Check | None = Field(None, alias="int8")
    labels: LabelSchema
    data: DataMetadata
    fold_count: int = Field(0, alias="folds")
    """If not 0, the run's validation rows are all randomly sampled training and validation rows, each predicted by a
    model of the other folds."""
    is_collapsed: bool = Field(alias="collapsed")
    """Whether all validation rows got the same class."""
    prediction_rates: PredictionRates = Field(alias="shares")
    otnn_version: str = Field(alias="otnn")
    finished_at: str = Field(alias="finished")
    component_versions: dict[str, int] = Field({}, alias="versions")
    library_versions: dict[str, str] = Field({}, alias="libraries")
    source_hash: str | None = None

    @property
    def validation_title(self) -> str:
        """The name under which the run's validation scores are shown."""
        return "out-of-fold" if self.fold_count else "validation"


class RunMetrics(Record):
    """The content of `metrics.json`."""

    validation: Scores
    test: Scores
    constant: dict[str, Scores]
    """The best scores of a constant prediction, by split name."""
    class_scores: dict[str, dict[str, Scores]] = Field({}, alias="classes")
    """By split name and class name. A binary target lists no classes."""
    step_count: int = Field(alias="steps")
    train_seconds: float
    best_step: int | None = None
    epoch_seconds: float | None = None

    @property
    def notes(self) -> dict[str, Any]:
        """Numbers that the method added, such as `source_steps` or `k`."""
        return self.model_extra or {}


class ModelCard(RunRecord):
    """A run's record together with its settings and metrics."""

    settings: dict[str, Any]
    metrics: RunMetrics
