"""The rows that the base model trains and is tested on, with one column for each head. NaN is an unknown label."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from otnn.base.record import HEAD_NAMES
from otnn.base_building.contrast_pairs import generate_contrast_rows
from otnn.corpora.corpus import Corpus, hash_to_unit_interval
from otnn.text.normalization import hash_near_duplicates

SOURCE_NAMES = ("vidgen", "hatemoji", "edos", "toxcom", "davidson")
EXCLUDED_NAMES = ("ethos", "waseem", "olid-a", "hatecheck")
"""Corpora that the model is judged on. Their texts are removed from the sources."""
CONTRAST_NAME = "contrast pairs"

_HELD_OUT_COUNT = 5000  # Of a source without a publisher's split.
_MAX_HELD_OUT_FRACTION = 0.25
_MAX_ROW_COUNTS = {"toxcom": 14_000, "davidson": 8_000, "edos": 12_000}
_MAX_TOXCOM_LENGTH = 300  # In characters. The harmful part of a longer comment may be past the token limit.
_TOXCOM_FLAGS = {
    "hate": "identity_hate",
    "toxicity": "toxic",
    "insult": "insult",
    "obscenity": "obscene",
    "threat": "threat",
}


class SourceRows(NamedTuple):
    """Each table has `corpus`, `text` and `HEAD_NAMES`."""

    train: pd.DataFrame
    development: pd.DataFrame
    test: pd.DataFrame


def collect_source_rows(corpora: Mapping[str, Corpus]) -> SourceRows:
    """Split and label `SOURCE_NAMES`, and remove from training every text of another split or of `EXCLUDED_NAMES`."""
    rows = pd.concat([_label_rows(corpora[name]) for name in SOURCE_NAMES], ignore_index=True)
    held_out_texts = rows["text"][rows["part"].isin(["validation", "test"])].tolist()
    excluded_texts = [text for name in EXCLUDED_NAMES for text in corpora[name].rows["text"].tolist()]
    excluded_hashes = set(hash_near_duplicates(held_out_texts + excluded_texts))

    def remove_excluded_rows(table: pd.DataFrame) -> pd.DataFrame:
        return table[[text_hash not in excluded_hashes for text_hash in hash_near_duplicates(table["text"].tolist())]]

    train = remove_excluded_rows(rows[rows["part"] == "train"])
    hateful_texts = train["text"][(train["corpus"] == "vidgen") & (train["hate"] == 1)].tolist()
    contrast_rows = pd.DataFrame(generate_contrast_rows(hateful_texts, seed=0), columns=["text", "overall"])
    contrast_rows = contrast_rows.astype({"overall": float}).assign(
        corpus=CONTRAST_NAME, hate=lambda table: table["overall"]
    )
    tables = [
        pd.concat([train, remove_excluded_rows(contrast_rows)]),
        rows[rows["part"] == "validation"],
        rows[rows["part"] == "test"],
    ]
    return SourceRows(*(table[["corpus", "text", *HEAD_NAMES]].reset_index(drop=True) for table in tables))


def _label_rows(corpus: Corpus) -> pd.DataFrame:
    rows = corpus.rows
    is_harmful = rows["label"].isin([corpus.labels.names.index(name) for name in corpus.labels.harmful])
    labels = pd.DataFrame(np.nan, rows.index, HEAD_NAMES).assign(overall=is_harmful.astype(float))
    match corpus.name:
        case "toxcom":
            labels.loc[~is_harmful] = 0
            labels[list(_TOXCOM_FLAGS)] = rows[list(_TOXCOM_FLAGS.values())].to_numpy(float)
        case "davidson":  # "offensive" says nothing of the other heads: many such tweets contain slurs.
            labels.loc[~is_harmful] = 0
            labels.loc[is_harmful, "toxicity"] = 1
            labels.loc[rows["label"] == corpus.labels.names.index("hate"), "hate"] = 1
        case "edos":
            labels["sexism"] = labels["overall"]
        case _:
            labels["hate"] = labels["overall"]
    return labels.assign(corpus=corpus.name, text=rows["text"], part=_assign_splits(corpus))


def _assign_splits(corpus: Corpus) -> pd.Series:
    """Keep the publisher's splits, or else hold out rows by hash. Training rows over the limit get no split."""
    rows = corpus.rows
    ranks = hash_to_unit_interval(rows["key"], "base").rank(method="first")
    split_names = rows["part"]
    if (split_names == "").all():
        test_count = min(_HELD_OUT_COUNT, _MAX_HELD_OUT_FRACTION * len(rows))
        split_names = pd.Series(
            np.select([ranks <= test_count, ranks <= 1.4 * test_count], ["test", "validation"], "train")
        )
    is_train = split_names == "train"
    is_candidate = is_train & (rows["text"].str.len() <= _MAX_TOXCOM_LENGTH) if corpus.name == "toxcom" else is_train
    is_selected = is_candidate & (ranks.where(is_candidate).rank() <= _MAX_ROW_COUNTS.get(corpus.name, np.inf))
    return split_names.mask(is_train & ~is_selected, "")
