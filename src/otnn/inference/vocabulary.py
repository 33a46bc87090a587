"""A vocabulary of word hashes, so that a word-level model stores none of the target's text."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

PADDING_ID = 0
UNKNOWN_ID = 1
_WORD = re.compile(r"\w+|[^\w\s]")


def hash_words(text: str) -> list[int]:
    words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return [int.from_bytes(hashlib.blake2b(word.encode(errors="replace"), digest_size=7).digest()) for word in words]


def build_vocabulary(texts: Iterable[str]) -> np.ndarray:
    """Return the sorted word hashes of `texts`, after two entries reserved for padding and unknown words."""
    word_hashes = {word_hash for text in texts for word_hash in hash_words(text)}
    return np.array([-2, -1, *sorted(word_hashes)], np.int64)


def encode_words(text: str, vocabulary: np.ndarray) -> np.ndarray:
    """Return the vocabulary index of each word in `text`."""
    word_hashes = np.array(hash_words(text), np.int64)
    indices = np.searchsorted(vocabulary, word_hashes).clip(max=len(vocabulary) - 1)
    return np.where(vocabulary[indices] == word_hashes, indices, UNKNOWN_ID)
