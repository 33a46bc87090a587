"""The labeled rows that the promotion gate scores: the target's test rows, or a user's file."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from otnn.corpora.corpus import Corpus
from otnn.corpora.file_labels import encode_file_labels
from otnn.corpora.label_sides import LabelSides
from otnn.corpora.splits import split_target
from otnn.text.normalization import hash_near_duplicates


class LabeledFileRows(NamedTuple):
    name: str
    table: pd.DataFrame
    """The result of `read_labeled_rows`."""
    sides: LabelSides
    """For the labels that the corpus lacks."""


@dataclass(frozen=True, eq=False)
class GateRows:
    description: str
    table: pd.DataFrame
    """The columns `text`, `key`, and `label` as a class index of the corpus."""

    def exclude_training_rows(self, training_hashes: frozenset[str], corpus: Corpus) -> pd.DataFrame:
        """Drop the rows in `training_hashes`, and the near-duplicates of the corpus's rows that are in it."""
        training_texts = corpus.rows["text"][corpus.rows["key"].isin(training_hashes)]
        training_keys = set(hash_near_duplicates(training_texts.tolist()))
        is_new = [key not in training_keys for key in hash_near_duplicates(self.table["text"].tolist())]
        return self.table[~self.table["key"].isin(training_hashes) & pd.Series(is_new, self.table.index)]


def select_test_rows(corpus: Corpus, split_seed: int) -> GateRows:
    return GateRows("test rows", split_target(corpus, None, split_seed).test)


def select_file_rows(file: LabeledFileRows, corpus: Corpus) -> GateRows:
    """Return one row for each text of the file, with the majority of its labels.

    Raises:
        OtnnError: A label belongs to no class of `corpus`.
    """
    table, _ = encode_file_labels(file.table, corpus.labels, file.sides)
    return GateRows(f"distinct texts of {file.name}", table)
