"""The baseline that predicts one class for every text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from otnn.inference.scorer import LoadOptions, Scorer, ScorerOutput, build_untruncated_output


@dataclass
class ConstantScorer(Scorer):
    predicted_class: int
    class_count: int
    kind: str = "constant"

    def score(self, texts: list[str]) -> ScorerOutput:
        one_hot = np.eye(self.class_count)[self.predicted_class]
        return build_untruncated_output(np.tile(one_hot, (len(texts), 1)))

    def save(self, directory: Path) -> dict[str, Any]:
        return {"answer": self.predicted_class, "classes": self.class_count}

    @classmethod
    def load(cls, directory: Path, config: dict[str, Any], options: LoadOptions) -> Self:
        return cls(config["answer"], config["classes"])
