"""Preprocessed texts and labeled subsets of them. Features are computed once for each set of texts."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from otnn.core.targets import TargetType
from otnn.storage import versions
from otnn.storage.cache import ArtifactCache
from otnn.storage.files import read_json, write_json
from otnn.storage.hashing import hash_values
from otnn.text.preprocessing import TextPreprocessor


@dataclass(frozen=True)
class PreprocessedTexts:
    corpus_name: str
    key: str
    """Identifies the texts in the cache keys of their features."""
    cache_entry: Path

    @classmethod
    def load_or_compute(
        cls,
        corpus_name: str,
        raw_texts: list[str],
        style: str,
        cache: ArtifactCache,
        preprocessor: TextPreprocessor | None = None,
    ) -> Self:
        """Apply `preprocessor`, or one that is fitted to `raw_texts` if it is None."""

        def build(directory: Path) -> None:
            preprocess = preprocessor or TextPreprocessor.fit(style, raw_texts)
            write_json(directory / "texts.json", preprocess(raw_texts))

        fitted_state = preprocessor and preprocessor.to_dict()
        key = hash_values(raw_texts, style, fitted_state, versions.PREPROCESSING_VERSION)
        return cls(corpus_name, key, cache.get_or_build("texts", key, build))

    @cached_property
    def texts(self) -> list[str]:
        return read_json(self.cache_entry / "texts.json")


@dataclass(frozen=True)
class LabeledSubset:
    """Rows of a corpus. Indexing returns a smaller subset that still refers to the corpus's cached features."""

    corpus_texts: PreprocessedTexts
    indices: np.ndarray
    """Into `corpus_texts.texts`."""
    labels: np.ndarray
    target_type: TargetType

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, selection: np.ndarray) -> Self:
        return replace(self, indices=self.indices[selection], labels=self.labels[selection])

    @property
    def classes(self) -> int:
        """The number of classes."""
        return self.target_type.class_count

    @cached_property
    def texts(self) -> list[str]:
        return [self.corpus_texts.texts[index] for index in self.indices]

    @property
    def key(self) -> str:
        return hash_values(self.corpus_texts.key, self.indices.tolist(), self.labels.tolist(), self.classes)
