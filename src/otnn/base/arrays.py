"""The base model's arrays: a quantized update of the pretrained weights, the heads, and the hashes of its texts."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from otnn.base.record import HASHES_FILE, HEADS_FILE, UPDATE_FILE
from otnn.storage.hashing import hash_file, hash_values
from otnn.text.normalization import hash_near_duplicates, hash_texts

_MAX_QUANTIZED_VALUE = 15
_SCALE_SUFFIX = ":scale"


class BaseWeights(NamedTuple):
    update: dict[str, np.ndarray]
    """The trained minus the pretrained value of each encoder parameter that changed."""
    head_weight: np.ndarray
    """Shape (heads, width), in the order of `HEAD_NAMES`."""
    head_bias: np.ndarray

    def save(self, directory: Path) -> None:
        np.savez_compressed(directory / UPDATE_FILE, allow_pickle=False, **quantize_update(self.update))
        np.savez(directory / HEADS_FILE, weight=self.head_weight, bias=self.head_bias)

    @classmethod
    def load(cls, directory: Path) -> Self:
        with np.load(directory / UPDATE_FILE) as update, np.load(directory / HEADS_FILE) as heads:
            return cls(dequantize_update(update), heads["weight"], heads["bias"])


class TextHashes(NamedTuple):
    """Two hashes for each text, in one order."""

    exact: list[str]
    near_duplicate: list[str]

    @classmethod
    def compute(cls, texts: list[str]) -> Self:
        pairs = sorted(set(zip(hash_texts(texts), hash_near_duplicates(texts), strict=True)))
        return cls(*map(list, zip(*pairs, strict=True)))

    def save(self, directory: Path) -> None:
        arrays = {name: _pack_hashes(hashes) for name, hashes in self._asdict().items()}
        np.savez_compressed(directory / HASHES_FILE, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        with np.load(directory / HASHES_FILE) as arrays:
            return cls(*([f"{value:016x}" for value in arrays[name].tolist()] for name in cls._fields))


def hash_weights(directory: Path) -> str:
    return hash_values([hash_file(directory / name) for name in (UPDATE_FILE, HEADS_FILE)])


def quantize_update(update: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Round each row to 31 levels between its largest magnitude and the negative of that."""
    arrays: dict[str, np.ndarray] = {}
    for name, values in update.items():
        scales = np.abs(values).max(axis=-1, keepdims=True).clip(min=1e-30) / _MAX_QUANTIZED_VALUE
        arrays |= {name: np.rint(values / scales).astype(np.int8), name + _SCALE_SUFFIX: scales.astype(np.float32)}
    return arrays


def dequantize_update(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: arrays[name] * arrays[name + _SCALE_SUFFIX] for name in arrays if not name.endswith(_SCALE_SUFFIX)}


def _pack_hashes(hashes: Iterable[str]) -> np.ndarray:
    return np.array([int(text_hash, 16) for text_hash in hashes], np.uint64)
