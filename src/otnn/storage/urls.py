"""Database URLs."""

from pathlib import Path
from urllib.parse import quote


def build_sqlite_url(database_path: Path) -> str:
    """Return SQLAlchemy's URL of a SQLite file. SQLAlchemy decodes `%41` in a path, and ends the path at `?`."""
    return f"sqlite:///{quote(str(database_path))}"
