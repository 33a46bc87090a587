"""A linear model on TF-IDF unigrams."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.sparse import csr_array

from otnn.inference.scorer import LoadOptions, Scorer, ScorerOutput, build_untruncated_output
from otnn.inference.vocabulary import UNKNOWN_ID, encode_words

_WEIGHTS_FILE = "weights.safetensors"


def count_words(texts: list[str], vocabulary: np.ndarray) -> csr_array:
    """Return counts of shape (texts, vocabulary), without unknown words."""
    word_ids = [encode_words(text, vocabulary) for text in texts]
    row_indices = np.repeat(np.arange(len(texts), dtype=np.int32), [len(ids) for ids in word_ids])
    column_indices = np.concatenate(word_ids).astype(np.int32)
    counts = (column_indices != UNKNOWN_ID).astype(float)
    return csr_array((counts, (row_indices, column_indices)), shape=(len(texts), len(vocabulary)))


def compute_tfidf(counts: csr_array, idf: np.ndarray) -> csr_array:
    weighted_counts = counts * idf
    norms = np.sqrt(weighted_counts.power(2).sum(axis=1)).clip(min=1e-12)
    return csr_array(weighted_counts / norms[:, None])


@dataclass
class TfidfLinearScorer(Scorer):
    vocabulary: np.ndarray
    idf: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    kind: str = "linear-words"

    def score(self, texts: list[str]) -> ScorerOutput:
        features = compute_tfidf(count_words(texts, self.vocabulary), self.idf)
        return build_untruncated_output(features @ self.weights.T + self.bias)

    def save(self, directory: Path) -> dict[str, Any]:
        arrays = {"vocabulary": self.vocabulary, "idf": self.idf, "weights": self.weights, "bias": self.bias}
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, directory / _WEIGHTS_FILE)
        return {}

    @classmethod
    def load(cls, directory: Path, config: dict[str, Any], options: LoadOptions) -> Self:
        arrays = load_file(directory / _WEIGHTS_FILE)
        return cls(arrays["vocabulary"], arrays["idf"], arrays["weights"], arrays["bias"])
