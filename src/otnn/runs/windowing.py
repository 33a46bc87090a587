"""Fitting the parameters with which a trained scorer reads long texts."""

import numpy as np

from otnn.inference.scorer import Scorer
from otnn.inference.windows import fit_windowing
from otnn.model.windowed import WindowedScorer
from otnn.text.preprocessing import PAPER_STYLES
from otnn.training.task import Task

_MAX_ROW_COUNT = 200


def configure_windowing(scorer: Scorer, task: Task) -> None:
    """Make `scorer` read long texts in windows if `long_texts` asks for it, calibrated on the validation rows."""
    settings, labels = task.settings, task.data.labels
    is_paper_default = settings.long_texts == "auto" and settings.cleaning in PAPER_STYLES
    if not isinstance(scorer, WindowedScorer) or settings.long_texts == "truncate" or is_paper_default:
        return
    harmful_classes = [index for index, name in enumerate(labels.names) if name in labels.harmful]
    if len(harmful_classes) == len(labels.names):
        harmful_classes = []
    harmless_indices = np.flatnonzero(~np.isin(task.validation.labels, harmful_classes))
    sample = task.validation[np.random.default_rng(0).permutation(harmless_indices)[:_MAX_ROW_COUNT]]
    logits = scorer.score(sample.texts).logits if len(sample) else np.empty((0, len(labels.names)))
    if np.isfinite(logits).all():  # Otherwise the run has diverged, which the caller reports.
        special_token_count = len(scorer.tokenizer([""]).ids)
        scorer.windowing = fit_windowing(logits, harmful_classes, scorer.tokenizer.max_length, special_token_count)
