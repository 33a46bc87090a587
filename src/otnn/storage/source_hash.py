"""Hashes of the installed source files, for records and for cheap stages. No training key contains one."""

from functools import cache
from pathlib import Path

from otnn.storage.hashing import hash_file, hash_values

PACKAGE_DIRECTORY = Path(__file__).parents[1]


@cache
def hash_source(*relative_paths: str) -> str:
    """Hash the files and directories at `relative_paths`, without compiled files. "." is the whole package."""
    file_hashes = {}
    for relative_path in relative_paths:
        root = PACKAGE_DIRECTORY / relative_path
        if not root.exists():
            raise FileNotFoundError(f"The otnn package has no {relative_path}")
        for path in (root, *root.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                file_hashes[path.relative_to(PACKAGE_DIRECTORY).as_posix()] = hash_file(path)
    return hash_values(file_hashes)
