"""Scorers on frozen sentence embeddings."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from otnn.core.neighbors import count_votes, find_nearest_neighbors
from otnn.encoder.device import resolve_device_config
from otnn.encoder.tokens import Tokenizer, Tokens
from otnn.inference.scorer import LoadOptions, ScorerOutput
from otnn.model.sentences import SentenceEncoder
from otnn.model.windowed import WindowedScorer

_ARRAYS_FILE = "arrays.safetensors"


@dataclass
class EmbeddingScorer(WindowedScorer):
    STORED_KEYS: ClassVar[dict[str, str]]
    """The stored key of each field. Arrays go to the arrays file, other values to the manifest."""

    sentence_encoder: SentenceEncoder

    @abstractmethod
    def compute_logits(self, embeddings: np.ndarray) -> np.ndarray: ...

    @property
    def tokenizer(self) -> Tokenizer:
        return self.sentence_encoder.tokenizer

    def score_truncated(self, texts: list[str], tokens: Tokens | None = None) -> ScorerOutput:
        embeddings, truncated = self.sentence_encoder.embed(texts, tokens=tokens)
        return ScorerOutput(self.compute_logits(embeddings), truncated)

    def embed(self, texts: list[str]) -> np.ndarray:
        embeddings, _ = self.sentence_encoder.embed(texts)
        return embeddings

    def save(self, directory: Path) -> dict[str, Any]:
        self.sentence_encoder.save(directory / "sentences")
        values = {key: getattr(self, name) for name, key in self.STORED_KEYS.items()}
        arrays = {key: np.ascontiguousarray(value) for key, value in values.items() if isinstance(value, np.ndarray)}
        save_file(arrays, directory / _ARRAYS_FILE)
        return {key: value for key, value in values.items() if key not in arrays}

    @classmethod
    def load(cls, directory: Path, config: dict[str, Any], options: LoadOptions) -> Self:
        device_config = resolve_device_config(options.device, options.precision)
        values = load_file(directory / _ARRAYS_FILE) | config
        field_values = {name: values[key] for name, key in cls.STORED_KEYS.items()}
        return cls(SentenceEncoder(directory / "sentences", device_config), **field_values)


@dataclass
class LinearProbeScorer(EmbeddingScorer):
    STORED_KEYS: ClassVar[dict[str, str]] = {"weights": "weights", "bias": "bias"}

    weights: np.ndarray
    bias: np.ndarray
    kind: str = "linear"

    def compute_logits(self, embeddings: np.ndarray) -> np.ndarray:
        return embeddings @ self.weights.T + self.bias


@dataclass
class KnnScorer(EmbeddingScorer):
    """The k nearest source rows vote, with weight 1 or with their cosine. A tie goes to the first class."""

    STORED_KEYS: ClassVar[dict[str, str]] = {
        "reference_embeddings": "bank",
        "reference_labels": "labels",
        "class_count": "classes",
        "k": "k",
        "is_weighted": "weighted",
    }

    reference_embeddings: np.ndarray
    reference_labels: np.ndarray
    class_count: int
    k: int
    is_weighted: bool
    kind: str = "neighbors"

    def compute_logits(self, embeddings: np.ndarray) -> np.ndarray:
        indices, cosines = find_nearest_neighbors(embeddings, self.reference_embeddings, self.k)
        votes = count_votes(self.reference_labels[indices], self.class_count, cosines if self.is_weighted else None)
        non_negative_votes = votes - votes.min(axis=1, keepdims=True).clip(max=0)
        return np.log(non_negative_votes + 0.5)  # Half a vote per class keeps a unanimous score finite.
