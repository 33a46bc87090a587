"""Resolution of an encoder's name to local files, without loading it."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from otnn.errors import OtnnError
from otnn.storage.hashing import hash_directory_files, hash_values

_REQUIRED_PATTERNS = (
    ("config.json",),
    ("*.safetensors", "*pytorch_model*.bin"),
    ("tokenizer.json", "vocab.*", "*.model"),
)
# These models were trained with a prefix on every text, which their files do not record.
_E5_NAME = re.compile(r"(?<![a-z0-9])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
_E5_PREFIX = "query:"


@dataclass(frozen=True)
class EncoderSnapshot:
    directory: Path
    revision: str
    """The hub's commit, or a hash of a local directory's files and `text_prefix`."""
    text_prefix: str = ""
    """What the model expects before each text."""


def resolve_encoder(name: str, base_directory: Path) -> EncoderSnapshot:
    """Resolve `name` as a directory relative to `base_directory`, or else as `REPOSITORY[@REVISION]` on the hub."""
    directory = base_directory / Path(name).expanduser()
    if directory.is_dir():
        _require_model_files(name, directory)
        # A snapshot in Hugging Face's cache is named by its commit, and its grandparent by the model.
        text_prefix = _get_text_prefix(directory.parts[-3 if directory.parent.name == "snapshots" else -1])
        revision = _hash_directory(directory, _stat_files(directory))
        return EncoderSnapshot(directory, hash_values(revision, text_prefix) if text_prefix else revision, text_prefix)
    repository, _, revision = name.partition("@")
    if name.startswith(("/", ".", "~")) or repository.count("/") > 1:
        raise OtnnError(f"The encoder directory '{name}' does not exist.")
    from otnn.encoder.hub_cache import get_snapshot_directory  # The hub's client is slow to import.

    directory = get_snapshot_directory(name, repository, revision or None)
    _require_model_files(name, directory)
    return EncoderSnapshot(directory, directory.name, _get_text_prefix(repository))


def _get_text_prefix(model_name: str) -> str:
    return _E5_PREFIX if _E5_NAME.search(model_name) else ""


def _stat_files(directory: Path) -> frozenset[tuple[Path, int, int, int]]:
    stats = ((path, path.stat()) for path in directory.rglob("*") if path.is_file())
    return frozenset((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats)


@lru_cache(maxsize=32)
def _hash_directory(directory: Path, file_stats: object) -> str:
    """`file_stats` is part of the memoization key only: a directory that changed in place is hashed again."""
    return hash_values(hash_directory_files(directory))


def _require_model_files(name: str, directory: Path) -> None:
    for patterns in _REQUIRED_PATTERNS:
        if not any(any(directory.glob(pattern)) for pattern in patterns):
            raise OtnnError(f"The encoder '{name}' lacks {' or '.join(patterns)}.")
