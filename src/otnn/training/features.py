"""Encoders, and the cached features that they compute: tokens, sentence embeddings and neighbors."""

from copy import copy
from functools import cached_property
from pathlib import Path

import numpy as np

from otnn.core.neighbors import find_nearest_neighbors
from otnn.encoder.base_model import load_base_model
from otnn.encoder.device import DeviceConfig, resolve_device_config
from otnn.encoder.encoder import Encoder
from otnn.encoder.hub import EncoderSnapshot
from otnn.encoder.tokens import Tokens
from otnn.errors import OtnnError
from otnn.model.sentences import SentenceEncoder
from otnn.settings.schema import PAPER_KS, Settings
from otnn.storage import versions
from otnn.storage.hashing import hash_values
from otnn.training.context import ExecutionContext
from otnn.training.subsets import LabeledSubset, PreprocessedTexts


class FeatureStore:
    """The features of one encoder configuration. Several stores, such as a teacher's and a student's, can coexist."""

    def __init__(self, settings: Settings, context: ExecutionContext) -> None:
        self._settings = settings.train
        self._sentence_encoder_name = settings.sentence_encoder_name
        self._context = context
        self._cache = context.cache

    @cached_property
    def device_config(self) -> DeviceConfig:
        return resolve_device_config(self._settings.device, self._settings.precision)

    @property
    def encoder_snapshot(self) -> EncoderSnapshot:
        return self._context.encoders[self._settings.encoder]

    @cached_property
    def encoder(self) -> Encoder:
        """The encoder to train. On a GPU it is cloned from a resident copy, so that later runs do not load it again."""
        if self.device_config.device.type != "cuda":
            return self._load_encoder()
        resident = self._context.resident_encoder
        key = (self.encoder_snapshot, self._settings.pooling, self._settings.max_length, self.device_config)
        if key not in resident:
            resident.clear()
            resident[key] = self._load_encoder()
        return resident[key].clone()

    @cached_property
    def sentence_encoder(self) -> SentenceEncoder:
        """The frozen encoder of `neighbors.encoder`."""
        snapshot = self._context.encoders[self._sentence_encoder_name]
        load_base_model(snapshot)  # sentence-transformers would initialize missing weights at random.
        return SentenceEncoder(snapshot.directory, self.device_config, snapshot.text_prefix)

    def copy_with_new_encoder(self) -> "FeatureStore":
        """Return a store whose `encoder` has the pretrained weights again. The frozen sentence encoder is shared."""
        features = copy(self)
        vars(features).pop("encoder", None)
        return features

    def get_tokens(self, subset: LabeledSubset) -> Tokens:
        def build(directory: Path) -> None:
            self.encoder.tokenize(subset.corpus_texts.texts).save(directory / "tokens.npz")

        revision = self.encoder_snapshot.revision
        key = hash_values(subset.corpus_texts.key, revision, self._settings.max_length, versions.ENCODER_VERSION)
        return Tokens.load(self._cache.get_or_build("tokens", key, build) / "tokens.npz")[subset.indices]

    def get_embeddings(self, subset: LabeledSubset) -> np.ndarray:
        """Return frozen sentence embeddings of unit length."""
        return self.get_corpus_embeddings(subset.corpus_texts)[subset.indices]

    def get_corpus_embeddings(self, texts: PreprocessedTexts) -> np.ndarray:
        """Return the embeddings of all of `texts`, memory-mapped."""
        return np.load(self.get_embeddings_entry(texts) / "vectors.npy", mmap_mode="r")

    def get_embeddings_entry(self, texts: PreprocessedTexts) -> Path:
        """Return the cache entry with the embeddings of `texts`. Its name identifies them."""

        def report_progress(done_count: int) -> None:
            self._context.progress(f"Embedding {texts.corpus_name}", done_count, len(texts.texts))

        def build(directory: Path) -> None:
            embeddings, _ = self.sentence_encoder.embed(texts.texts, report_progress)
            np.save(directory / "vectors.npy", embeddings)

        revision = self._context.encoders[self._sentence_encoder_name].revision
        key = hash_values(texts.key, revision, str(self.device_config.spec), versions.ENCODER_VERSION)
        return self._cache.get_or_build("vectors", key, build)

    def get_neighbors(self, queries: LabeledSubset, references: LabeledSubset, k: int) -> np.ndarray:
        """Return each query's k nearest indices in `references`, nearest first. One search serves all of `PAPER_KS`."""
        search_depth = max(k, *PAPER_KS)

        def build(directory: Path) -> None:
            indices, _ = find_nearest_neighbors(
                self.get_embeddings(queries), self.get_embeddings(references), search_depth
            )
            np.save(directory / "neighbors.npy", indices.astype(np.int32))

        subset_keys = [
            (self.get_embeddings_entry(subset.corpus_texts).name, subset.indices.tolist())
            for subset in (queries, references)
        ]
        key = hash_values(subset_keys, search_depth, versions.TRAINER_VERSION)
        return np.load(self._cache.get_or_build("neighbors", key, build) / "neighbors.npy")[:, :k]

    def select_trainable_rows(self, subset: LabeledSubset) -> LabeledSubset:
        """Drop the rows that exceed `train.max_length`, if `train.drop_overlong` is set."""
        if not self._settings.drop_overlong:
            return subset
        kept = subset[~self.get_tokens(subset).truncated]
        if not len(kept):
            raise OtnnError(
                f"Every row of {subset.corpus_texts.corpus_name} is longer than "
                f"train.max_length={self._settings.max_length}. Increase it."
            )
        return kept

    def _load_encoder(self) -> Encoder:
        return Encoder(
            *load_base_model(self.encoder_snapshot, self._settings.pooling),
            pooling=self._settings.pooling,
            max_length=self._settings.max_length,
            device_config=self.device_config,
        )
