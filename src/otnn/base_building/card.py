"""The base model's card, with its scores on rows that it has not seen."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from otnn.base.record import BaseRecord
from otnn.base_building.sources import CONTRAST_NAME, SourceRows
from otnn.core.estimates import estimate_scores
from otnn.core.metrics import Scores
from otnn.corpora.catalog import TEST_SUITES
from otnn.corpora.corpus import Corpus
from otnn.corpora.splits import split_target
from otnn.inference.card import render_template
from otnn.inference.model import Model

_MAX_ROW_COUNT = 2000
_CATEGORIES_BY_PLATFORM = {"ethos": "hate", "waseem": "sexism", "olid-a": "toxicity", "hatecheck": "hate"}
_CORPORA_BY_CATEGORY = {"hate": ("vidgen", "hatemoji", "toxcom"), "sexism": ("edos",)}
_TEMPLATE_PATH = Path(__file__).with_name("card.md.jinja")


def render_base_card(model: Model, record: BaseRecord, rows: SourceRows, corpora: Mapping[str, Corpus]) -> str:
    return render_template(
        _TEMPLATE_PATH,
        record=record,
        contrast_count=int((rows.train["corpus"] == CONTRAST_NAME).sum()),
        development_count=len(rows.development),
        max_row_count=_MAX_ROW_COUNT,
        tables={
            "Other platforms": list(_score_other_platforms(model, corpora)),
            "The sources' test rows": list(_score_sources(model, rows.test)),
        },
    )


def _score_other_platforms(model: Model, corpora: Mapping[str, Corpus]) -> Iterator[tuple[str, str, int, Scores]]:
    for name, category in _CATEGORIES_BY_PLATFORM.items():
        rows = corpora[name].rows if name in TEST_SUITES else split_target(corpora[name], None, 0).test
        prediction, category_scores = model.classify_with_categories(rows["text"])
        yield name, "overall", len(rows), _estimate_scores(rows["label"], prediction.scores)
        yield name, category, len(rows), _estimate_scores(rows["label"], category_scores[category])


def _score_sources(model: Model, test_rows: pd.DataFrame) -> Iterator[tuple[str, str, int, Scores]]:
    for name, all_rows in test_rows.groupby("corpus", sort=False):
        rows = all_rows.sample(min(len(all_rows), _MAX_ROW_COUNT), random_state=0)
        prediction, category_scores = model.classify_with_categories(rows["text"])
        yield str(name), "overall", len(rows), _estimate_scores(rows["overall"], prediction.scores)
        for category, scores in category_scores.items():
            if name in _CORPORA_BY_CATEGORY.get(category, ("toxcom",)):
                yield str(name), category, len(rows), _estimate_scores(rows[category], scores)


def _estimate_scores(labels: pd.Series, scores: np.ndarray) -> Scores:
    probabilities = np.column_stack([1 - scores, scores])
    return estimate_scores(labels.to_numpy(np.int64), probabilities.argmax(axis=1), probabilities)
