"""A model that classifies raw text, and its directory format."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from otnn.core.arrays import normalize_rows
from otnn.core.labels import LabelSchema
from otnn.core.targets import get_target_type
from otnn.errors import OtnnError
from otnn.inference.calibration import PlattCalibrator
from otnn.inference.card import render_card, update_card_for_decision
from otnn.inference.decision import DecisionRule, find_constrained_threshold
from otnn.inference.manifest import MANIFEST_FILE, DecisionParameters, ModelManifest, ValidationScores
from otnn.inference.provenance import ModelCard
from otnn.inference.scorer import LoadOptions, Scorer, import_scorer_class
from otnn.storage.files import apply_umask, would_overwrite, write_atomically, write_text
from otnn.text.preprocessing import TextPreprocessor

_TRAINING_HASHES_FILE = "seen.txt"
_CHUNK_SIZE = 4096


class Prediction(NamedTuple):
    classes: np.ndarray
    """Indices into the model's `labels.names`."""
    probabilities: np.ndarray
    """Calibrated, of shape (texts, classes)."""
    truncated: np.ndarray
    """Whether the end of each text was not read, because it exceeded the model's limit."""

    @property
    def scores(self) -> np.ndarray:
        """The positive class's probability, or the predicted class's for a multiclass target."""
        target_type = get_target_type(self.probabilities.shape[1])
        return target_type.select_scores(self.probabilities, self.classes)


@dataclass(frozen=True)
class Model:
    """A trained classifier: preprocessing, scorer, calibration and decision rule."""

    scorer: Scorer
    preprocessor: TextPreprocessor
    labels: LabelSchema
    calibrator: PlattCalibrator = field(default_factory=PlattCalibrator)
    decision: DecisionRule = field(default_factory=DecisionRule)
    validation: ValidationScores = field(default_factory=ValidationScores, repr=False)
    training_hashes: frozenset[str] = field(default=frozenset(), repr=False)
    """Hashes of the texts that it was trained or validated on."""
    card: ModelCard | None = field(default=None, repr=False)
    """The record of its run; None for a model that was not trained in one."""
    category_names: tuple[str, ...] = ()
    """Kinds of a binary model's positive class, whose score is then at least each of theirs. The scorer's logits have
    their log odds after the classes' columns."""

    def predict(self, texts: Iterable[str | None]) -> list[str]:
        """Return each text's label name."""
        return [self.labels.names[index] for index in self.classify(texts).classes]

    def predict_proba(self, texts: Iterable[str | None]) -> np.ndarray:
        """Return calibrated probabilities of shape (texts, classes), in the order of `labels.names`."""
        return self.classify(texts).probabilities

    def classify(self, texts: Iterable[str | None]) -> Prediction:
        """Return classes, probabilities and truncation flags.

        Args:
            texts: Raw texts. None and NaN count as empty strings.

        Raises:
            OtnnError: `texts` is a single string, or is not one-dimensional.
        """
        return self.classify_with_categories(texts)[0]

    def classify_with_categories(self, texts: Iterable[str | None]) -> tuple[Prediction, dict[str, np.ndarray]]:
        """Return the result of `classify`, and the probabilities of each of `category_names`."""
        raw_texts, class_count = coerce_texts(texts), len(self.labels.names)
        logits = np.empty((len(raw_texts), class_count + len(self.category_names)))
        truncated = np.empty(len(raw_texts), bool)
        for start in range(0, len(raw_texts), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            logits[chunk], truncated[chunk] = self.scorer.score(self.preprocessor(raw_texts[chunk]))
        if self.category_names:
            logits[:, 1] = np.maximum(logits[:, 1], logits[:, 0] + logits[:, class_count:].max(axis=1))
        probabilities = self.calibrator.compute_probabilities(logits[:, :class_count])
        prediction = Prediction(self.scorer.predict_classes(probabilities, self.decision), probabilities, truncated)
        category_probabilities = np.exp(-np.logaddexp(0, -logits[:, class_count:]))
        return prediction, dict(zip(self.category_names, category_probabilities.T, strict=True))

    def embed(self, texts: Iterable[str | None]) -> np.ndarray:
        """Return the model's embeddings of raw texts, normalized to unit length."""
        return normalize_rows(self.scorer.embed(self.preprocessor(coerce_texts(texts))))

    def meeting(self, *, precision: float | None = None, recall: float | None = None) -> Self:
        """Return a copy whose threshold meets `precision` or `recall` on the validation rows.

        Raises:
            OtnnError: The target is not binary, both or neither goal is given, or `precision` is unreachable.
        """
        decision = find_constrained_decision(self.labels, self.validation, precision, recall)
        card = self.card and update_card_for_decision(self.card, self.validation, decision)
        return replace(self, decision=decision, card=card)

    def save(self, directory: str | Path) -> None:
        """Write a model directory that `otnn.load` opens anywhere, offline.

        Raises:
            OtnnError: `directory` exists and holds something other than a model.
        """
        directory = Path(directory)
        if would_overwrite(directory, MANIFEST_FILE):
            raise OtnnError(f"{directory} exists and is not a model directory. Choose another path.")
        with write_atomically(directory) as temporary_directory:
            temporary_directory.mkdir()
            manifest = ModelManifest(
                format=ModelManifest.select_format(self.preprocessor, self.scorer.windowing),
                kind=self.scorer.kind,
                scorer_config=self.scorer.save(temporary_directory),
                preprocessing=self.preprocessor.to_dict(),
                windowing=self.scorer.windowing,
                labels=self.labels,
                category_names=self.category_names,
                decision=DecisionParameters(
                    slope=self.calibrator.slope, bias=self.calibrator.bias, threshold=self.decision.threshold
                ),
                card=self.card,
                validation=self.validation,
            )
            write_manifest(manifest, temporary_directory)
            hash_lines = "".join(f"{text_hash}\n" for text_hash in sorted(self.training_hashes))
            write_text(temporary_directory / _TRAINING_HASHES_FILE, hash_lines)
            apply_umask(temporary_directory)

    @classmethod
    def load(cls, directory: Path, options: LoadOptions) -> Self:
        manifest = ModelManifest.read_directory(directory)
        scorer = import_scorer_class(manifest.kind).load(directory, manifest.scorer_config, options)
        scorer.windowing = manifest.windowing
        return cls(
            scorer=scorer,
            preprocessor=TextPreprocessor.from_dict(manifest.preprocessing),
            labels=manifest.labels,
            calibrator=PlattCalibrator(manifest.decision.slope, manifest.decision.bias),
            decision=DecisionRule(manifest.decision.threshold),
            validation=manifest.validation,
            training_hashes=read_training_hashes(directory),
            card=manifest.card,
            category_names=manifest.category_names,
        )


def find_constrained_decision(
    labels: LabelSchema, validation: ValidationScores, precision: float | None, recall: float | None
) -> DecisionRule:
    """Return the decision rule that meets `precision` or `recall` on the validation rows."""
    if not labels.target_type.has_threshold:
        raise OtnnError(f"A precision or recall goal needs two classes; this model has {len(labels.names)}.")
    if not validation.scores:
        raise OtnnError("A precision or recall goal needs your own labeled rows. Train a model on them first.")
    scores, true_labels = np.array(validation.scores), np.array(validation.labels)
    return DecisionRule(find_constrained_threshold(scores, true_labels, precision, recall))


def write_manifest(manifest: ModelManifest, directory: Path) -> None:
    """Write the manifest, and the model card that is rendered from it."""
    manifest.write(directory / MANIFEST_FILE)
    write_text(directory / "README.md", render_card(manifest))


def read_training_hashes(directory: Path) -> frozenset[str]:
    return frozenset((directory / _TRAINING_HASHES_FILE).read_text().split())


def coerce_texts(texts: Iterable[Any]) -> list[str]:
    """Return `texts` as a list of strings, with None and NaN as empty strings."""
    if isinstance(texts, str | bytes) or getattr(texts, "ndim", 1) != 1:
        raise OtnnError(
            f"texts must be a one-dimensional list of texts, such as ['a comment']; got {type(texts).__name__}."
        )
    return [text if isinstance(text, str) else _coerce_text(text) for text in texts]


def _coerce_text(value: Any) -> str:
    is_missing = value is None or str(value) in {"nan", "<NA>"}
    return "" if is_missing else str(value)
