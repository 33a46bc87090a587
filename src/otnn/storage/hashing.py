"""Content hashes of values, files and directories."""

import hashlib
import json
from pathlib import Path
from typing import Any


def hash_values(*values: Any) -> str:
    """Return 16 hex digits that identify the JSON-serializable `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def hash_file(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def hash_directory_files(directory: Path, algorithm: str = "sha256") -> dict[str, str]:
    """Return the hash of each file below `directory`, keyed by relative path."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): hash_file(path, algorithm) for path in files}
