"""Three models applied in sequence, as for OLID's levels: offensive or not, then targeted or not, then the target."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from otnn.inference.decision import DecisionRule
from otnn.inference.model import Model
from otnn.inference.scorer import LoadOptions, Scorer, ScorerOutput

_LEVEL_DIRECTORIES = ("olid-a", "olid-b", "olid-c")


@dataclass
class CascadeScorer(Scorer):
    """Five classes: NOT, OFF/UNT, then OFF/TIN with each class of level C. Each level preprocesses the raw text."""

    levels: list[Model]
    kind: str = "cascade"

    def score(self, texts: list[str]) -> ScorerOutput:
        predictions = [level.classify(texts) for level in self.levels]
        level_a, level_b, level_c = (prediction.probabilities for prediction in predictions)
        offensive = level_a[:, 1:]
        targeted = offensive * level_b[:, 1:]
        joint_probabilities = np.hstack([level_a[:, :1], offensive * level_b[:, :1], targeted * level_c])
        truncated = np.any([prediction.truncated for prediction in predictions], axis=0)
        return ScorerOutput(np.log(joint_probabilities.clip(min=1e-300)), truncated)

    def embed(self, texts: list[str]) -> np.ndarray:
        return self.levels[0].embed(texts)

    def predict_classes(self, probabilities: np.ndarray, decision: DecisionRule) -> np.ndarray:
        """Apply each level's own threshold in turn. The result need not be the most likely of the five classes."""
        is_offensive = self._predict_level(0, probabilities)
        is_targeted = self._predict_level(1, probabilities)
        target_class = probabilities[:, 2:].argmax(axis=1)
        return is_offensive * (1 + is_targeted * (1 + target_class))

    def _predict_level(self, level_index: int, joint_probabilities: np.ndarray) -> np.ndarray:
        negative = joint_probabilities[:, level_index]
        positive = joint_probabilities[:, level_index + 1 :].sum(axis=1)
        conditional_probabilities = np.stack([negative, positive], axis=1) / (negative + positive)[:, None]
        return self.levels[level_index].decision.predict_classes(conditional_probabilities)

    def save(self, directory: Path) -> dict[str, Any]:
        for name, level in zip(_LEVEL_DIRECTORIES, self.levels, strict=True):
            replace(level, training_hashes=frozenset()).save(directory / name)
        return {}

    @classmethod
    def load(cls, directory: Path, config: dict[str, Any], options: LoadOptions) -> Self:
        return cls([Model.load(directory / name, options) for name in _LEVEL_DIRECTORIES])
