"""Where an experiment's artifacts are stored, so that every user of its database can reach them.

A tracking server stores artifacts itself. A database only records their location, and each client writes there.
"""

from pathlib import Path
from urllib.parse import urlparse

from mlflow.entities import Experiment
from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.uri import is_local_uri
from sqlalchemy import make_url

from otnn.errors import OtnnError
from otnn.tracking.local_store import ARTIFACT_DIRECTORY, encode_artifact_path


def get_database_dialect(tracking_uri: str) -> str | None:
    """Return a name such as `postgresql`, or None if `tracking_uri` names a tracking server."""
    dialect = urlparse(tracking_uri).scheme.partition("+")[0]
    return dialect if dialect in DATABASE_ENGINES else None


def create_artifact_location(tracking_uri: str, experiment_name: str) -> str | None:
    """Return the location for a new experiment: a new directory beside a SQLite file, or None for the store's default.

    Raises:
        OtnnError: `tracking_uri` names a database server, whose default location is the working directory.
    """
    dialect = get_database_dialect(tracking_uri)
    if dialect is None:
        return None
    if dialect != "sqlite":
        raise OtnnError(
            f"The database at {tracking_uri} stores no artifacts, so models would stay on this machine's disk. "
            "Point MLFLOW_TRACKING_URI at an `mlflow server`, or name storage that all users reach with "
            f"`mlflow experiments create -n {experiment_name} -l LOCATION`."
        )
    database_path = Path(make_url(tracking_uri).database or "").resolve()
    directory = database_path.parent / ARTIFACT_DIRECTORY / experiment_name
    directory.mkdir(parents=True, exist_ok=True)
    return encode_artifact_path(directory)


def validate_artifact_location(experiment: Experiment) -> None:
    """Raise `OtnnError` if the experiment's artifacts are in a directory that this machine does not have."""
    location = experiment.artifact_location
    if (
        is_local_uri(location, is_tracking_or_registry_uri=False)
        and not Path(local_file_uri_to_path(location)).is_dir()
    ):
        raise OtnnError(
            f"The MLflow experiment {experiment.name} keeps its artifacts in {location}, which this machine does not "
            "have. Mount that directory, or point MLFLOW_TRACKING_URI at an `mlflow server` that stores artifacts."
        )
