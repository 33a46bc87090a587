"""The local MLflow store: a SQLite database and an artifact directory."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from otnn.storage.files import write_atomically
from otnn.storage.urls import build_sqlite_url

_DATABASE_FILE = "mlflow.db"
ARTIFACT_DIRECTORY = "mlruns"
_SQLITE_TIMEOUT_SECONDS = 60
_PATH_COLUMN_BY_TABLE = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


@dataclass(frozen=True)
class LocalStore:
    directory: Path
    """Contains the database and the artifact directory."""
    staging_directory: Path
    """Where a new database is built. It must be on the same file system as `directory`."""

    @property
    def database_path(self) -> Path:
        return self.directory / _DATABASE_FILE

    @property
    def uri(self) -> str:
        return build_sqlite_url(self.database_path)

    def prepare_database(self) -> None:
        """Create the database if it is missing, and update its paths if `directory` has moved."""
        if not self.database_path.exists():
            self._create_database()
        self._relocate_artifact_paths()

    def _create_database(self) -> None:
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        # Staged and then renamed, because a database whose migrations were interrupted never opens again.
        staged_path = self.staging_directory / _DATABASE_FILE
        artifact_root = encode_artifact_path(self.directory / ARTIFACT_DIRECTORY)
        with write_atomically(staged_path) as temporary_path:
            SqlAlchemyStore(build_sqlite_url(temporary_path), artifact_root).engine.dispose()
        staged_path.rename(self.database_path)

    def _relocate_artifact_paths(self) -> None:
        """Replace other directories with `directory` in the absolute paths that MLflow stores."""
        separator = f"/{ARTIFACT_DIRECTORY}/"
        current_directory = encode_artifact_path(self.directory)
        with closing(sqlite3.connect(self.database_path, timeout=_SQLITE_TIMEOUT_SECONDS)) as connection, connection:
            locations = [location for (location,) in connection.execute("SELECT artifact_location FROM experiments")]
            directories = {location.rpartition(separator)[0] for location in locations if location.startswith("/")}
            for stale_directory in directories - {"", current_directory}:
                for table, column in _PATH_COLUMN_BY_TABLE.items():
                    statement = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                    connection.execute(statement, (stale_directory + separator, current_directory + separator))


def encode_artifact_path(path: Path) -> str:
    """Percent-encode the characters that MLflow interprets in an artifact location, which it parses as a URI."""
    return "".join(quote(character) if character in "%?#" else character for character in str(path))
