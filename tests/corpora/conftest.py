import itertools
from pathlib import Path

import pandas as pd
import pytest

from otnn.corpora.label_sides import LabelSides
from otnn.corpora.store import read_corpus
from otnn.corpora.user_corpus import AddOptions, add_user_corpus
from otnn.errors import OtnnError


@pytest.fixture
def corpus_factory(tmp_path):
    """A function that adds rows or a file as a corpus, and returns the summary, the corpus and its directory."""
    counter = itertools.count()

    def write_table(rows, columns, suffix):
        path, table = tmp_path / f"export.{suffix}", pd.DataFrame(rows, columns=list(columns))
        if suffix == "jsonl":
            table.to_json(path, orient="records", lines=True)
        else:
            getattr(table, {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}[suffix])(path, index=False)
        return path

    def add_rows(rows, columns=("text", "label"), suffix="csv", name="mine", previous_directory=None, **options):
        data_directory = tmp_path / str(next(counter))
        path = rows if isinstance(rows, Path) else write_table(rows, columns, suffix)
        sides = LabelSides(*(tuple(options.pop(side, ())) for side in ("positive", "negative", "ignored")))
        try:
            summary = add_user_corpus(
                name, path, data_directory / name, AddOptions(sides=sides, **options), previous_directory
            )
        except OtnnError:
            assert not list(data_directory.glob("*"))
            raise
        return summary, read_corpus(data_directory, name), data_directory / name

    return add_rows
