"""Merging several sources into one corpus, named like `vidgen+davidson`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from otnn.core.labels import LabelSchema
from otnn.corpora.base_corpus import is_base
from otnn.corpora.corpus import COLUMNS, Corpus
from otnn.corpora.splits import select_source_rows
from otnn.errors import OtnnError

ORIGIN_COLUMN = "origin"
"""The column with the name of each row's original corpus."""


def merge_corpora(corpora: Sequence[Corpus]) -> Corpus:
    """Concatenate the source rows of `corpora`. Classes are shared only if all corpora have the same ones."""
    if len(corpora) == 1:
        return corpora[0]
    if any(map(is_base, corpora)):
        raise OtnnError("base has weights and no texts, so it cannot be merged with a corpus. Name it alone.")
    labels, class_mappings = _merge_label_schemas(corpora)
    tables = []
    for corpus, class_mapping in zip(corpora, class_mappings, strict=True):
        rows = select_source_rows(corpus)[COLUMNS]
        rows = rows.assign(id=f"{corpus.name}-" + rows["id"], label=class_mapping[rows["label"]], part="")
        rows[ORIGIN_COLUMN] = corpus.name
        tables.append(rows)

    def join_values(values: list[str]) -> str:
        return "; ".join(f"{corpus.name}: {value}" for corpus, value in zip(corpora, values, strict=True) if value)

    return Corpus(
        name="+".join(corpus.name for corpus in corpora),
        rows=pd.concat(tables, ignore_index=True),
        labels=labels,
        credit=join_values([corpus.credit for corpus in corpora]),
        license=join_values([corpus.license for corpus in corpora]),
        note=join_values([corpus.note for corpus in corpora]),
    )


def _merge_label_schemas(corpora: Sequence[Corpus]) -> tuple[LabelSchema, list[np.ndarray]]:
    """Return the merged schema and, for each corpus, the merged index of each of its classes."""
    schemas = [corpus.labels for corpus in corpora]
    if len({(schema.names, schema.harmful) for schema in schemas}) == 1:
        identity_mapping = np.arange(len(schemas[0].names))
        return LabelSchema(schemas[0].names, schemas[0].harmful), [identity_mapping] * len(corpora)
    names = tuple(f"{corpus.name}/{name}" for corpus in corpora for name in corpus.labels.names)
    harmful_names = tuple(f"{corpus.name}/{name}" for corpus in corpora for name in corpus.labels.harmful)
    if not all(schema.harmful for schema in schemas):  # Some rows are then neither harmful nor harmless.
        harmful_names = ()
    end_indices = np.cumsum([len(schema.names) for schema in schemas])
    return LabelSchema(names, harmful_names), np.split(np.arange(len(names)), end_indices[:-1])
