"""The summary that `otnn data add` prints, so that the user can verify how the file was read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import override

import pandas as pd

from otnn.corpora.appending import AppendResult
from otnn.corpora.corpus import Corpus
from otnn.corpora.splits import Split
from otnn.corpora.user_labels import MIN_CLASS_ROW_COUNT
from otnn.corpora.votes import VoteCounts
from otnn.tabular.columns import format_values
from otnn.tabular.labeled import LabeledFile


@dataclass(frozen=True)
class CorpusSummary:
    """`corpus` and `split` describe the whole corpus; the other fields describe the added file."""

    corpus: Corpus
    split: Split
    file: LabeledFile
    vote_counts: VoteCounts
    append_result: AppendResult
    is_repeated_file: bool

    @property
    def class_counts(self) -> dict[str, int]:
        label_counts = self.corpus.rows["label"].value_counts()
        return {name: int(label_counts[index]) for index, name in enumerate(self.corpus.labels.names)}

    @property
    def _rows_by_split(self) -> dict[str, pd.DataFrame]:
        return {"train": self.split.train, "validation": self.split.validation, "test": self.split.test}

    @override
    def __str__(self) -> str:
        lines = [*self._describe_file(), *self._describe_corpus(), *self._list_warnings()]
        return "\n".join(f"{title + ':':<12}{value}" for title, value in lines)

    def _describe_file(self) -> Iterator[tuple[str, str]]:
        file, counts = self.file, self.vote_counts
        yield "File", file.description
        columns = {"text": file.text_column, "label": file.label_column, "split": file.split_column}
        columns["group"] = file.group_column
        descriptions = [f"{role} {name!r}" for role, name in columns.items() if name]
        if file.kept_columns:
            descriptions.append(f"kept {format_values(file.kept_columns)}")
        yield "Columns", ", ".join(descriptions)
        blanks = f"{file.missing_label_count:,} without a label and {file.missing_text_count:,} without text"
        yield "Blanks", f"{blanks}, left out"
        if counts.ignored_count:
            yield "Ignored", f"{counts.ignored_count:,} rows, left out"
        yield "Votes", counts.describe_votes()

    def _describe_corpus(self) -> Iterator[tuple[str, str]]:
        rows = self.corpus.rows
        replaced_count = self.append_result.replaced_count
        yield "Rows", f"{len(rows):,}" + (f" ({replaced_count:,} earlier rows replaced)" if replaced_count else "")
        classes = [f"{name} {count:,} ({count / len(rows):.0%})" for name, count in self.class_counts.items()]
        yield "Classes", ", ".join(classes)
        yield "Positive", self.corpus.labels.positive_name or "none: the classes are kept, and scored by macro-F1"
        if "group" in rows:
            yield "Groups", f"{rows['group'].nunique():,}; the largest has {rows['group'].value_counts().max():,} rows"
        if "train_only" in rows:
            yield "Train-only", f"{rows['train_only'].sum():,} rows, which enter no validation, test or estimate"

        sizes = ", ".join(f"{split_name} {len(subset):,}" for split_name, subset in self._rows_by_split.items())
        if self.split.removed_count:
            cause = "their group or a near-duplicate" if "group" in rows else "a near-duplicate"
            sizes += f" ({self.split.removed_count:,} left out: {cause} is in validation or test)"
        yield "Split", sizes

    def _list_warnings(self) -> Iterator[tuple[str, str]]:
        for class_name, row_count in self.class_counts.items():
            if row_count < MIN_CLASS_ROW_COUNT:
                consequence = "the model will rest on its source, and its scores and threshold say little"
                yield "Warning", f"only {row_count} rows are '{class_name}', so {consequence}"
        for split_name, subset in self._rows_by_split.items():
            for class_index, class_name in enumerate(self.corpus.labels.names):
                if not (subset["label"] == class_index).any():
                    yield "Warning", f"no {split_name} row is '{class_name}': label more of that class"
        if overruled_count := self.append_result.overruled_count:
            yield "Note", f"{overruled_count:,} rows keep the stored split of their text or group, not the file's"
        if self.file.score_column and self.append_result.new_count:
            cause = f"the column {self.file.score_column!r} has otnn's scores"
            yield "Note", f"{cause}, so the {self.append_result.new_count:,} new rows are train-only"
        if self.is_repeated_file:
            yield "Note", "this file is already in the corpus, so no row was added"
