"""Tokenized texts in flat arrays, and the tokenizer that produces them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from otnn.storage.files import write_atomically

# The tokenizer's encodings take a hundred times the memory of the ids, and include the truncated tokens.
TEXTS_PER_CALL = 2048
CHARACTERS_PER_CALL = 500_000


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the concatenation of `arange(start, start + length)` over all pairs."""
    output_starts = np.cumsum(lengths) - lengths
    return np.repeat(starts - output_starts, lengths) + np.arange(lengths.sum())


def group_by_length(lengths: np.ndarray, overhead: float) -> list[np.ndarray]:
    """Return groups of text indices, longest first. A group is split where that saves over `overhead` padded slots."""
    order = np.argsort(-lengths, kind="stable")
    sorted_lengths = lengths[order]

    def split_range(start: int, stop: int) -> list[np.ndarray]:
        saved_slots = (sorted_lengths[start] - sorted_lengths[start:stop]) * np.arange(stop - start, 0, -1)
        if saved_slots.max() <= overhead:
            return [order[start:stop]]
        middle = start + int(saved_slots.argmax())
        return split_range(start, middle) + split_range(middle, stop)

    return split_range(0, len(order))


@dataclass(frozen=True, eq=False)
class Tokens:
    """`ids` and `types` have one entry per token, text after text; `lengths` and `truncated` have one per text."""

    ids: np.ndarray
    types: np.ndarray
    lengths: np.ndarray
    truncated: np.ndarray

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, text_indices: np.ndarray | Sequence[int] | slice) -> Self:
        lengths = self.lengths[text_indices]
        token_indices = concatenate_ranges(self.starts[text_indices], lengths)
        return type(self)(self.ids[token_indices], self.types[token_indices], lengths, self.truncated[text_indices])

    def __add__(self, other: Self) -> Self:
        return self.concatenate([self, other])

    def keep_only(self, text_indices: np.ndarray) -> Self:
        """Return the same number of texts, with length 0 for those not in the ascending `text_indices`."""
        kept = self[text_indices]
        lengths = np.zeros_like(self.lengths)
        lengths[text_indices] = kept.lengths
        return type(self)(kept.ids, kept.types, lengths, self.truncated)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(batch, field.name) for batch in batches]) for field in fields(cls)))

    def save(self, path: Path) -> None:
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, ids=self.ids, types=self.types, lengths=self.lengths, truncated=self.truncated)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)


def _find_batch_starts(texts: Sequence[str]) -> Iterator[int]:
    """Yield the index of each batch's first text, except 0."""
    start = character_count = 0
    for index, text in enumerate(texts):
        if index - start >= TEXTS_PER_CALL or character_count >= CHARACTERS_PER_CALL:
            start, character_count = index, 0
            yield index
        character_count += len(text)


class Tokenizer:
    """A private copy of a Hugging Face tokenizer's backend. Its settings never change, so threads can share it."""

    def __init__(self, tokenizer: Any, max_length: int) -> None:
        self.max_length = max_length
        backend = tokenizer.backend_tokenizer
        self._backend = type(backend).from_str(backend.to_str())
        self._backend.no_padding()
        self._backend.enable_truncation(max_length, strategy="longest_first")

    def __call__(self, texts: Sequence[str], pairs: Sequence[str] | None = None) -> Tokens:
        inputs = list(texts) if pairs is None else list(zip(texts, pairs, strict=True))
        boundaries = [0, *_find_batch_starts(texts), len(inputs)]
        return Tokens.concatenate([self._encode_batch(inputs[start:stop]) for start, stop in pairwise(boundaries)])

    def locate_tokens(self, text: str) -> np.ndarray:
        """Return the character offsets of all tokens, of shape (tokens, 2), without special tokens."""
        return np.array(self._untruncated_backend.encode(text, add_special_tokens=False).offsets).reshape(-1, 2)

    @cached_property
    def _untruncated_backend(self) -> Any:
        backend = type(self._backend).from_str(self._backend.to_str())
        backend.no_truncation()
        return backend

    def _encode_batch(self, inputs: list[Any]) -> Tokens:
        encodings = self._backend.encode_batch_fast(inputs)
        return Tokens(
            ids=np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32),
            types=np.fromiter(chain.from_iterable(encoding.type_ids for encoding in encodings), np.int8),
            lengths=np.fromiter(map(len, encodings), np.int64),
            truncated=np.fromiter((bool(encoding.overflowing) for encoding in encodings), bool),
        )
