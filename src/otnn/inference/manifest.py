"""The manifest of a model directory."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_serializer, field_validator

from otnn.core.labels import LabelSchema
from otnn.errors import OtnnError
from otnn.inference.provenance import ModelCard
from otnn.inference.windows import Windowing
from otnn.storage.records import Record, VersionedRecord
from otnn.text.preprocessing import TextPreprocessor

MANIFEST_FILE = "otnn.json"


class DecisionParameters(Record):
    slope: float
    bias: float
    threshold: float | None


class ValidationScores(Record):
    """Calibrated scores and labels of the validation rows, from which thresholds are fitted. Empty unless binary."""

    scores: list[float] = Field(default_factory=list)
    labels: list[int] = Field(default_factory=list)


class ModelManifest(VersionedRecord):
    CURRENT_FORMAT = 2
    DESCRIPTION = "model"

    kind: str
    scorer_config: dict[str, Any] = Field(alias="config")
    preprocessing: dict[str, Any] = Field(alias="cleaning")
    windowing: Windowing | None = None
    labels: LabelSchema
    category_names: tuple[str, ...] = Field((), alias="categories")
    decision: DecisionParameters
    card: ModelCard | None
    """Stored as an empty object for a model that was not trained in a run."""
    validation: ValidationScores

    @field_validator("card", mode="before")
    @classmethod
    def _parse_card(cls, card: Any) -> Any:
        return card or None

    @field_serializer("card")
    def _serialize_card(self, card: ModelCard | None) -> dict[str, Any]:
        return card.to_dict() if card else {}

    @classmethod
    def select_format(cls, preprocessor: TextPreprocessor, windowing: Windowing | None) -> int:
        """Return the lowest format whose readers compute the right scores. Those of 1 ignore folding and windows."""
        return 2 if preprocessor.look_alikes or windowing else 1

    @classmethod
    def read_directory(cls, directory: Path) -> Self:
        if not (directory / MANIFEST_FILE).exists():
            raise OtnnError(f"{directory} is not a model directory: it has no {MANIFEST_FILE}.")
        return cls.read(directory / MANIFEST_FILE)
