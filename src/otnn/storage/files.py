"""Atomic writes of files and directories, and JSON input and output."""

import glob
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def would_overwrite(path: Path, marker_name: str) -> bool:
    """Return whether `path` is a file, or a non-empty directory without the file `marker_name`."""
    if not path.exists() or (path / marker_name).exists():
        return False
    return path.is_file() or any(path.iterdir())


def remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield an unused sibling of `path`. The file or directory created there replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    _remove_stale_temporary_files(path)
    try:
        yield temporary_path
        replace_path(temporary_path, path)
    finally:
        remove_path(temporary_path)


def _remove_stale_temporary_files(path: Path) -> None:
    """Remove the temporary files of `path` that killed processes left behind."""
    for temporary_path in path.parent.glob(f".{glob.escape(path.name)}.*.part*"):
        import psutil  # Rarely needed, and slow to import.

        process_id = temporary_path.name.removeprefix(f".{path.name}.").partition(".")[0]
        if not process_id.isdecimal():
            continue
        if int(process_id) == os.getpid() or not psutil.pid_exists(int(process_id)):
            remove_path(temporary_path)


def replace_path(temporary_path: Path, path: Path) -> None:
    """Rename `temporary_path` to `path`, so that no reader sees partial content."""
    backup_path = temporary_path.with_name(f"{temporary_path.name}.old")
    remove_path(backup_path)
    if temporary_path.is_dir() and path.is_dir():
        path.rename(backup_path)
    temporary_path.replace(path)
    remove_path(backup_path)


def list_file_sizes(directory: Path) -> dict[str, int]:
    """Return the size in bytes of each file below `directory`, keyed by relative path."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.stat().st_size for path in files}


def apply_umask(directory: Path) -> None:
    """Give the files below the new `directory` the mode of a new file. safetensors creates its files with 0600."""
    file_mode = directory.stat().st_mode & 0o666  # Reading the umask itself is not thread-safe.
    for path in directory.rglob("*"):
        if path.is_file() and path.stat().st_mode & 0o777 != file_mode:
            path.chmod(file_mode)


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
