"""The model card, the README of a model directory."""

from pathlib import Path
from typing import Any

import numpy as np

from otnn.core.estimates import INTERVAL_LEVEL, estimate_scores
from otnn.core.formatting import METRIC_TITLES, format_count, format_estimate, format_percent
from otnn.core.metrics import compute_class_shares, is_single_class
from otnn.inference.decision import DecisionRule
from otnn.inference.manifest import ModelManifest, ValidationScores
from otnn.inference.provenance import ModelCard

_TEMPLATE_PATH = Path(__file__).with_name("card.md.jinja")
_THRESHOLD_FREE_SCORES = ("auroc", "average_precision", "positive_count")


def render_card(manifest: ModelManifest) -> str:
    return render_template(
        _TEMPLATE_PATH,
        manifest=manifest,
        card=manifest.card,
        metric_titles=METRIC_TITLES,
        interval_level=INTERVAL_LEVEL,
    )


def render_template(path: Path, **values: Any) -> str:
    """Render a card's Jinja template, which can use the filters `percent`, `estimate`, `count` and `cell`."""
    import jinja2  # Only saving a model needs it.

    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "percent": format_percent,
        "estimate": format_estimate,
        "count": format_count,
        "cell": _escape_cell,
    }
    return environment.from_string(path.read_text(encoding="utf-8")).render(**values)


def update_card_for_decision(card: ModelCard, validation: ValidationScores, decision: DecisionRule) -> ModelCard:
    """Return a binary model's card for another threshold.

    A model stores no test predictions, so the test scores that depend on the threshold become None.
    """
    scores, labels = np.array(validation.scores), np.array(validation.labels)
    probabilities = np.column_stack([1 - scores, scores])
    classes = decision.predict_classes(probabilities)
    test_scores = {name: score if name in _THRESHOLD_FREE_SCORES else None for name, score in card.metrics.test.items()}
    validation_scores = estimate_scores(labels, classes, probabilities, is_out_of_fold=card.fold_count > 0)
    return card.replace(
        metrics=card.metrics.replace(validation=validation_scores, test=test_scores),
        prediction_rates=card.prediction_rates.replace(by_label=compute_class_shares(classes, card.labels.names)),
        is_collapsed=is_single_class(classes),
    )


def _escape_cell(value: Any) -> str:
    return str(value).replace("|", "\\|")
