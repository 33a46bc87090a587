"""otnn's methods as a scikit-learn text classifier. It needs no project directory."""

import atexit
import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from otnn.base.record import BASE_NAME, pin_base_encoder
from otnn.core.labels import normalize_label
from otnn.core.targets import get_target_type
from otnn.corpora.base_corpus import read_base_corpus
from otnn.corpora.catalog import BUILTIN_CORPORA, DATASETS, get_dataset_name
from otnn.corpora.corpus import Corpus
from otnn.corpora.download import fetch_dataset
from otnn.corpora.label_sides import are_boolean_labels
from otnn.corpora.local_copy import hash_local_files
from otnn.corpora.merging import merge_corpora
from otnn.corpora.splitters import GroupKFold, Splitter
from otnn.corpora.store import read_corpus
from otnn.corpora.transfer_data import TransferData
from otnn.corpora.user_corpus import build_corpus_from_lists
from otnn.errors import OtnnError, build_unknown_name_error
from otnn.inference.model import coerce_texts
from otnn.methods.catalog import MethodSpec, find_method
from otnn.runs.spec import RunSpec
from otnn.runs.train import train_model
from otnn.settings.keys import flatten_settings, require_run_settings, validate_settings
from otnn.settings.presets import get_preset_values
from otnn.settings.schema import Settings, split_source_names
from otnn.storage.cache import ArtifactCache
from otnn.storage.hashing import hash_values
from otnn.tabular.columns import format_values
from otnn.text.normalization import hash_near_duplicates
from otnn.training.context import ExecutionContext


class TransferClassifier(ClassifierMixin, BaseEstimator):
    """A text classifier that transfers from a source corpus.

    Args:
        source: `base`, the packaged model; a built-in corpus's name, or several joined by +; `(texts, labels)` with
            0/1 labels or the target's; or None for no transfer.
        method: The name of a built-in method; by default `auto`.
        encoder: A Hugging Face name or a directory; by default that of the `own` preset.
        positive: The harmful label. It is required to match two named classes with those of a source.
        seed: The random seed of training.
        settings: Other settings by dotted key, such as `{"train.epochs": 5}`.
        source_path: A local copy of the built-in corpus, used instead of its download.
        cache: A directory that stores the source and its embeddings; by default one that is deleted at exit.

    Attributes:
        classes_: The sorted distinct labels of `y`.
        model_: The fitted `otnn.Model`, which `model_.save(directory)` stores.
    """

    def __init__(
        self,
        source: Any = None,
        method: str | None = None,
        encoder: str | None = None,
        positive: Any = None,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
        source_path: str | Path | None = None,
        cache: str | Path | None = None,
    ) -> None:
        self.source = source
        self.method = method
        self.encoder = encoder
        self.positive = positive
        self.seed = seed
        self.settings = settings
        self.source_path = source_path
        self.cache = cache

    def fit(self, X: Any, y: Any) -> Self:
        """Train and calibrate: by cross-validation if `split.out_of_fold` applies, or else on a fifth of the rows.

        Args:
            X: A one-dimensional sequence of raw texts.
            y: One label for each text.

        Raises:
            OtnnError: A parameter is invalid, or a class has fewer than five distinct texts.
        """
        method = find_method(self.method or "auto")
        if method.needs_source and self.source is None:
            raise OtnnError(f"{method.name} needs a source, such as source='vidgen' or source=(texts, labels).")
        self.classes_ = _find_classes("target", y)
        _require_positive_class(self.positive, self.classes_)
        settings = self._resolve_settings(method)
        uses_source = self.source is not None and method.reads_source(settings)
        artifact_cache = ArtifactCache(Path(self.cache) if self.cache else _get_process_cache_directory())

        target = _build_corpus("target", X, y, self.positive, requires_positive=uses_source)
        target = _assign_validation_rows(target, GroupKFold(settings.split.seed))
        data = TransferData(target, None)
        if uses_source:
            validation_texts = target.rows["text"][target.rows["part"] == "validation"]
            validation_hashes = frozenset(hash_near_duplicates(validation_texts))
            data = data.add_source(self._load_source(artifact_cache), validation_hashes)

        spec = RunSpec.create(method.name, method, settings, self.seed, Path.cwd())
        self.model_ = train_model(spec, data, ExecutionContext(artifact_cache)).model
        self._model_class_indices = np.array([self.model_.labels.find_class_index(label) for label in self.classes_])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return calibrated probabilities of shape (texts, classes), in the order of `classes_`."""
        check_is_fitted(self, "model_")
        return self.model_.predict_proba(X)[:, self._model_class_indices]

    def predict(self, X: Any) -> np.ndarray:
        """Return each text's label from `classes_`, by the model's decision rule."""
        check_is_fitted(self, "model_")
        labels_in_model_order = self.classes_[np.argsort(self._model_class_indices)]
        return labels_in_model_order[self.model_.classify(X).classes]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def _resolve_settings(self, method: MethodSpec) -> Settings:
        overrides = flatten_settings(self.settings or {})
        if self.encoder:
            overrides["train.encoder"] = str(self.encoder)
        require_run_settings(overrides, "settings")
        if self.positive is None and not are_boolean_labels(self.classes_):
            overrides.setdefault("auto.threshold", "macro_f1")  # F1 is undefined without a positive class.
        settings = method.resolve_settings(validate_settings(get_preset_values("own")), overrides)
        return pin_base_encoder(settings) if self._starts_from_base else settings

    @property
    def _starts_from_base(self) -> bool:
        return isinstance(self.source, str) and self.source == BASE_NAME

    def _load_source(self, artifact_cache: ArtifactCache) -> Corpus:
        if not isinstance(self.source, str):
            texts, labels = self.source
            label_keys = {normalize_label(label) for label in _find_classes("source", labels)}
            positive = self.positive if normalize_label(self.positive) in label_keys else None
            return _build_corpus("source", texts, labels, positive, requires_positive=True)
        if self._starts_from_base:
            return read_base_corpus()
        local_path = Path(self.source_path).resolve() if self.source_path else None
        names = dict.fromkeys(split_source_names(self.source) or [""])
        return merge_corpora([_load_builtin_corpus(name, local_path, artifact_cache) for name in names])


def _find_classes(role: str, labels: Any) -> np.ndarray:
    """Return the sorted distinct labels of the "source" or the "target"."""
    missing_indices = np.flatnonzero(pd.isna(np.asarray(labels, dtype=object)))
    if len(missing_indices):
        raise OtnnError(
            f"{len(missing_indices):,} of the {role}'s labels are missing (None or NaN), the first at index "
            f"{missing_indices[0]}. Drop those rows, or label them."
        )
    try:
        return np.unique(np.asarray(labels))
    except TypeError:
        raise OtnnError(f"The {role}'s labels mix strings and numbers. Convert them to one type.") from None


def _require_positive_class(positive: Any, classes: np.ndarray) -> None:
    if positive is None or normalize_label(positive) in map(normalize_label, classes):
        return
    message = f"positive={positive!r} is not among the labels of y: {format_values(classes.tolist())}."
    if classes.tolist() == list(range(len(classes))):
        message += (
            " cross_val_predict replaces the labels with their indices unless method='predict'. "
            f"Pass `np.asarray(y) == {positive!r}` as y, and leave positive unset."
        )
    raise OtnnError(message)


def _build_corpus(role: str, texts: Any, labels: Any, positive: Any, requires_positive: bool) -> Corpus:
    """Build the "source" or "target" corpus. If `requires_positive`, the positive class is never guessed."""
    classes = _find_classes(role, labels)
    label_keys = {normalize_label(label) for label in classes}
    if len(label_keys) < len(classes) or "" in label_keys:
        raise OtnnError(
            f"The {role}'s labels must be present, and differ in more than case or whitespace; "
            f"got {format_values(classes.tolist())}."
        )
    positive_labels = []
    if get_target_type(len(classes)).has_threshold:
        if positive is not None:
            positive_labels = [positive]
        elif not are_boolean_labels(classes):
            if requires_positive:
                raise OtnnError(f"Which of {classes.tolist()} is the harmful class? Specify it with positive=VALUE.")
            positive_labels = [classes[1]]
    corpus = build_corpus_from_lists(role, coerce_texts(texts), labels, positive_labels)
    if len(corpus.labels.names) < len(classes):
        empty_classes = [label for label in classes.tolist() if corpus.labels.find_class_index(label) is None]
        raise OtnnError(f"One of the {role}'s classes has only empty texts: {format_values(empty_classes)}.")
    return corpus


def _load_builtin_corpus(name: str, local_path: Path | None, artifact_cache: ArtifactCache) -> Corpus:
    """Fetch and parse the corpus. A local copy is cached by its content, so an edit takes effect in the next fit."""
    if name not in BUILTIN_CORPORA:
        raise build_unknown_name_error("corpus", name, BUILTIN_CORPORA)
    dataset = DATASETS[get_dataset_name(name)]
    content_hash = hash_local_files(dataset, local_path) if local_path else None

    def fetch_files(directory: Path) -> None:
        fetch_dataset(dataset.name, directory / dataset.name, local_path)

    # The string "None" keeps the key under which earlier versions cached downloads.
    data_directory = artifact_cache.get_or_build("data", hash_values(dataset.name, str(content_hash)), fetch_files)
    return read_corpus(data_directory, name)


def _assign_validation_rows(corpus: Corpus, splitter: Splitter) -> Corpus:
    is_validation = corpus.rows.index.isin(splitter.split_rows(corpus.rows).validation.index)
    return replace(corpus, rows=corpus.rows.assign(part=np.where(is_validation, "validation", "train")))


@cache
def _get_process_cache_directory() -> Path:
    directory = mkdtemp(prefix="otnn-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)
