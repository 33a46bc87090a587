"""The rows of one source and one target, split and free of leaks."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from otnn.corpora.base_corpus import is_base
from otnn.corpora.corpus import Corpus
from otnn.corpora.splits import select_source_rows, split_target
from otnn.corpora.splitters import compute_membership_mask
from otnn.errors import OtnnError
from otnn.inference.provenance import CorpusMetadata, DataMetadata
from otnn.storage.files import read_json, write_json
from otnn.storage.hashing import hash_values
from otnn.text.normalization import hash_near_duplicates

SPLIT_NAMES = ("train", "validation", "test")
HELD_OUT = "held-out"


@dataclass(frozen=True)
class TransferData:
    target: Corpus
    """Each row's `part` is train, validation or test."""
    source: Corpus | None
    """Each row's `part` is train, or held-out if it is a near-duplicate of a validation or test row of the target."""
    removed_count: int = 0
    """Target rows excluded from training for that reason, or from the held-out rows because the base model saw them."""

    @classmethod
    def split(cls, source: Corpus | None, target: Corpus, size: int | None, seed: int) -> Self:
        split = split_target(target, size, seed)
        rows = pd.concat([getattr(split, name).assign(part=name) for name in SPLIT_NAMES], ignore_index=True)
        data = cls(replace(target, rows=rows, joint_rows=None), None, split.removed_count)
        return data.add_source(source, split.held_out_hashes) if source else data

    def add_source(self, source: Corpus, held_out_hashes: frozenset[str]) -> Self:
        """Return these rows with `source`, which does not train on the texts of `held_out_hashes`.

        Those are `hash_near_duplicates` of the target's validation and test texts. The base model is already trained,
        so with it the target loses the validation and test rows that it saw.
        """
        if not is_base(source):
            return replace(self, source=_mark_held_out_texts(source, held_out_hashes))
        rows = self.target.rows
        text_hashes = pd.Series(hash_near_duplicates(rows["text"].tolist()))
        is_seen = (rows["part"] != "train").to_numpy() & compute_membership_mask(
            text_hashes, source.rows["near_duplicate_key"]
        )
        if missing_splits := sorted(set(rows["part"]) - set(rows["part"][~is_seen])):
            raise OtnnError(
                f"base was trained on every {missing_splits[0]} row of {self.target.name}. Use another source."
            )
        target = replace(self.target, rows=rows[~is_seen].reset_index(drop=True))
        return replace(self, target=target, source=source, removed_count=self.removed_count + int(is_seen.sum()))

    def get_rows(self, split_name: str) -> pd.DataFrame:
        """Return the target's rows in one split."""
        return self.target.rows[self.target.rows["part"] == split_name]

    @property
    def labeled_rows(self) -> pd.DataFrame:
        """The target's training rows, then its validation rows."""
        return pd.concat([self.get_rows("train"), self.get_rows("validation")])

    def drop_test_rows(self) -> Self:
        rows = self.target.rows[self.target.rows["part"] != "test"]
        return replace(self, target=replace(self.target, rows=rows))

    @cached_property
    def without_source(self) -> Self:
        return replace(self, source=None)

    @cached_property
    def metadata(self) -> DataMetadata:
        target_metadata = _describe_corpus(self.target).replace(removed_count=self.removed_count)
        return DataMetadata(target=target_metadata, source=_describe_corpus(self.source) if self.source else None)

    @property
    def class_mapping(self) -> list[int] | None:
        """The target class of each source class; None without a source, or if the classes do not match."""
        return self.source.labels.map_classes_to(self.target.labels) if self.source else None

    @cached_property
    def key(self) -> str:
        """A hash of the rows, their splits, and the mapping from source to target classes."""
        return hash_values(self.metadata.to_dict(), self.class_mapping)

    def collect_training_hashes(self) -> frozenset[str]:
        """Return the hashes of the texts that a model of this data may train or validate on."""
        tables = [corpus.rows for corpus in (self.target, self.source) if corpus]
        hash_columns = [rows["key"][rows["part"].isin(["train", "validation"])] for rows in tables]
        return frozenset(pd.concat(hash_columns).tolist())

    def save(self, directory: Path) -> None:
        self.target.save(directory / "target")
        if self.source:
            self.source.save(directory / "source")
        write_json(directory / "rows.json", self.metadata.to_dict())

    @classmethod
    def load(cls, directory: Path) -> Self:
        metadata = DataMetadata.model_validate(read_json(directory / "rows.json"))
        source = Corpus.load(directory / "source") if metadata.source else None
        data = cls(Corpus.load(directory / "target"), source, metadata.target.removed_count)
        vars(data)["metadata"] = metadata  # Fills the cached property, which avoids hashing the rows again.
        return data


def _mark_held_out_texts(source: Corpus, held_out_hashes: frozenset[str]) -> Corpus:
    """Return the rows that `source` offers for training, with the leaking ones marked as held out."""
    rows = select_source_rows(source).reset_index(drop=True)
    is_held_out = pd.Series([key in held_out_hashes for key in hash_near_duplicates(rows["text"].tolist())])
    if is_held_out.all():
        raise OtnnError(f"Every text of {source.name} is in the target's validation or test rows. Use another source.")
    return replace(source, joint_rows=None, rows=rows.assign(part=is_held_out.map({True: HELD_OUT, False: "train"})))


def _describe_corpus(corpus: Corpus) -> CorpusMetadata:
    row_counts = corpus.rows["part"].value_counts()
    return CorpusMetadata(
        name=corpus.name,
        hash=hash_values(corpus.fingerprint, corpus.labels.to_dict()),
        row_counts={str(split_name): int(count) for split_name, count in sorted(row_counts.items())},
        credit=corpus.credit,
        license=corpus.license,
        note=corpus.note,
    )
