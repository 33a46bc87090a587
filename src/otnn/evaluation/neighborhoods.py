"""The results of a neighborhood analysis. `embedding_spaces` computes them, and rendering them needs no model."""

from dataclasses import dataclass
from typing import NamedTuple

from otnn.core.metrics import Scores
from otnn.evaluation.experiment import EntryResult


class LabeledText(NamedTuple):
    id: str
    class_name: str
    text: str


class Neighbor(NamedTuple):
    row: LabeledText
    cosine: float


@dataclass(frozen=True)
class NeighborExample:
    query: LabeledText
    """A test row."""
    neighbors: dict[str, list[Neighbor]]
    """The nearest source rows in each embedding space, nearest first."""


@dataclass(frozen=True)
class NeighborhoodAnalysis:
    """One entry's nearest source rows in two spaces: `sentence` (frozen embeddings) and `learned` (the run's)."""

    entry: EntryResult
    voting_scores: dict[str, dict[int, Scores]]
    """Test scores of a majority vote, by space and k; empty unless `analyses.voting` is set."""
    examples: list[NeighborExample]
