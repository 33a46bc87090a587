"""The interface that every model kind implements, and the lookup of a kind's class."""

import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from otnn.errors import OtnnError
from otnn.inference.decision import DecisionRule
from otnn.inference.windows import Windowing

SCORER_CLASSES = {
    "cascade": "otnn.inference.cascade:CascadeScorer",
    "constant": "otnn.inference.constant:ConstantScorer",
    "linear-words": "otnn.inference.tfidf:TfidfLinearScorer",
    "cnn": "otnn.model.cnn:CnnNetwork",
    "cross-encoder": "otnn.model.cross_encoder:CrossEncoder",
    "encoder": "otnn.model.classifier:Classifier",
    "linear": "otnn.model.embedding_scorers:LinearProbeScorer",
    "neighbors": "otnn.model.embedding_scorers:KnnScorer",
    "two-branch": "otnn.model.pretrand:PretRandNetwork",
}
"""By kind. A class is imported only when a model of its kind is loaded, so the first three need no torch."""


@dataclass(frozen=True)
class LoadOptions:
    """The requested device and precision. A kind that runs on NumPy ignores them."""

    device: str = "auto"
    precision: str = "auto"


class ScorerOutput(NamedTuple):
    logits: np.ndarray
    """Shape (texts, classes), before calibration."""
    truncated: np.ndarray
    """Whether the end of each text was not read."""


class Scorer(Protocol):
    """Maps preprocessed texts to logits. Subclass it to inherit the default `embed` and `predict_classes`."""

    kind: str
    windowing: Windowing | None = None
    """How it reads long texts, which the manifest stores. None if it truncates them, or has no maximum length."""

    def score(self, texts: list[str]) -> ScorerOutput:
        """Score one or more preprocessed texts. A text's result does not depend on the other texts."""

    def save(self, directory: Path) -> dict[str, Any]:
        """Write the weights into `directory`, and return the JSON configuration that `load` needs."""

    @classmethod
    def load(cls, directory: Path, config: dict[str, Any], options: LoadOptions) -> Self: ...

    def embed(self, texts: list[str]) -> np.ndarray:
        """Return the model's embeddings of preprocessed texts."""
        raise OtnnError(f"A model of kind '{self.kind}' has no vectors in which to find similar texts.")

    def predict_classes(self, probabilities: np.ndarray, decision: DecisionRule) -> np.ndarray:
        """Return each text's class index, from its calibrated probabilities."""
        return decision.predict_classes(probabilities)


def import_scorer_class(kind: str) -> type[Scorer]:
    if kind not in SCORER_CLASSES:
        raise OtnnError(f"This otnn cannot read a model of kind '{kind}'. Upgrade otnn.")
    return pkgutil.resolve_name(SCORER_CLASSES[kind])


def build_untruncated_output(logits: np.ndarray) -> ScorerOutput:
    return ScorerOutput(logits, np.zeros(len(logits), bool))
