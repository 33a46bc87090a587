"""The base model in the role of a source: a corpus that has the hashes of the texts that it saw, but no texts."""

import pandas as pd

from otnn.base.arrays import TextHashes
from otnn.base.record import BASE_NAME, get_base_directory, read_base_record
from otnn.core.labels import LabelSchema
from otnn.corpora.corpus import Corpus

BASE_LABELS = LabelSchema(("harmless", "harmful"), ("harmful",))


def read_base_corpus() -> Corpus:
    record, hashes = read_base_record(), TextHashes.load(get_base_directory())
    rows = pd.DataFrame(
        {"id": hashes.exact, "text": "", "label": 0, "key": hashes.exact, "part": "train"}
        | {"near_duplicate_key": hashes.near_duplicate}
    )
    return Corpus(
        BASE_NAME,
        rows,
        BASE_LABELS,
        credit="; ".join(f"{source.name}: {source.credit}" for source in record.sources),
        license="; ".join(f"{source.name}: {source.license}" for source in record.sources),
        note=f"packaged weights {record.key[:8]}, trained on {', '.join(source.name for source in record.sources)}",
        is_user_corpus=False,
    )


def is_base(corpus: Corpus | None) -> bool:
    """A user corpus that an earlier release stored under this name is not the base model."""
    return corpus is not None and corpus.name == BASE_NAME and not corpus.is_user_corpus
