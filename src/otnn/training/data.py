"""The labeled subsets that a method may train on."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from otnn.core.labels import LabelSchema
from otnn.core.targets import get_target_type
from otnn.corpora.base_corpus import is_base
from otnn.corpora.corpus import Corpus
from otnn.corpora.folds import Fold
from otnn.corpora.merging import ORIGIN_COLUMN
from otnn.corpora.transfer_data import TransferData
from otnn.errors import OtnnError, UnsupportedRunError
from otnn.storage.cache import ArtifactCache
from otnn.text.preprocessing import TextPreprocessor
from otnn.training.subsets import LabeledSubset, PreprocessedTexts


class TrainingData:
    """Preprocessed views of a source and a target. It holds no test row."""

    def __init__(self, data: TransferData, preprocessing_style: str, cache: ArtifactCache) -> None:
        self._data = data.drop_test_rows()
        self._style = preprocessing_style
        self._cache = cache
        self.target_name = data.target.name
        self.labels: LabelSchema = data.target.labels
        self.starts_from_base = is_base(data.source)
        self.has_source = data.source is not None and not self.starts_from_base

    @cached_property
    def preprocessor(self) -> TextPreprocessor:
        return TextPreprocessor.fit(self._style, self._data.get_rows("train")["text"].tolist())

    @cached_property
    def train(self) -> LabeledSubset:
        return self.labeled[np.arange(len(self._data.get_rows("train")))]

    @cached_property
    def validation(self) -> LabeledSubset:
        return self.labeled[np.arange(len(self.train), len(self.labeled))]

    @cached_property
    def labeled(self) -> LabeledSubset:
        """The training and the validation rows together."""
        rows = self._data.labeled_rows
        texts = self.preprocess_target_texts(rows["text"].tolist())
        labels = rows["label"].to_numpy(np.int64, copy=True)
        return LabeledSubset(texts, np.arange(len(rows)), labels, self.labels.target_type)

    def select_fold(self, fold: Fold) -> "TrainingData":
        """Return the same rows, divided into training and validation rows by `fold`."""
        fold_data = copy(self)
        vars(fold_data).update(
            train=self.labeled[fold.train_positions], validation=self.labeled[fold.validation_positions]
        )
        return fold_data

    @property
    def source_corpus(self) -> Corpus:
        if self.starts_from_base:
            raise UnsupportedRunError("This method reads source texts, and base has only weights. Name a corpus.")
        if self._data.source is None:
            raise OtnnError(f"This method needs a source corpus, and the run on {self.target_name} has none.")
        return self._data.source

    @cached_property
    def source(self) -> LabeledSubset:
        """The source's rows, with the source's own classes."""
        corpus = self.source_corpus
        return self._create_source_subset(corpus.name, corpus.rows, np.arange(len(corpus.labels.names)))

    @cached_property
    def sources(self) -> list[LabeledSubset]:
        """The rows of each corpus in the source, with its own classes; empty without a source."""
        if not self.has_source:
            return []
        if ORIGIN_COLUMN not in self.source_corpus.rows:
            return [self.source]
        groups = self.source_corpus.rows.groupby(ORIGIN_COLUMN, sort=False)
        subsets = [self._create_source_subset(str(name), rows, np.unique(rows["label"])) for name, rows in groups]
        return [subset for subset in subsets if len(subset)]

    @property
    def has_matching_source(self) -> bool:
        return self._data.class_mapping is not None

    def require_matching_source(self) -> None:
        """Raise `UnsupportedRunError` unless the source's classes map to the target's."""
        source = self.source_corpus
        if not self.has_matching_source:
            raise UnsupportedRunError(
                f"The labels of {source.name} ({', '.join(source.labels.names)}) do not match "
                f"those of {self.target_name} ({', '.join(self.labels.names)}). Use seq-ft or albert-da."
            )

    @cached_property
    def matching_source(self) -> LabeledSubset:
        """The source's rows, with the target's classes."""
        self.require_matching_source()
        mapped_labels = np.array(self._data.class_mapping)[self.source.labels]
        return replace(self.source, labels=mapped_labels, target_type=self.labels.target_type)

    def preprocess_target_texts(self, raw_texts: list[str]) -> PreprocessedTexts:
        return PreprocessedTexts.load_or_compute(
            self.target_name, raw_texts, self._style, self._cache, self.preprocessor
        )

    def _create_source_subset(self, name: str, rows: pd.DataFrame, class_indices: np.ndarray) -> LabeledSubset:
        texts = PreprocessedTexts.load_or_compute(name, rows["text"].tolist(), self._style, self._cache)
        indices = np.flatnonzero(rows["part"] == "train")
        labels = np.searchsorted(class_indices, rows["label"].to_numpy()[indices])
        return LabeledSubset(texts, indices, labels, get_target_type(len(class_indices)))
