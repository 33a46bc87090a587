"""The tracking store of a project."""

from collections.abc import Iterator
from contextlib import contextmanager

from otnn.project.paths import Project
from otnn.settings.params import read_params
from otnn.settings.schema import RegistrySettings
from otnn.tracking.local_store import LocalStore
from otnn.tracking.store import TrackingStore, open_store


@contextmanager
def open_project_store(project: Project | None, settings: RegistrySettings | None = None) -> Iterator[TrackingStore]:
    """Yield the project's store under its tracking lock. Without a project, MLFLOW_TRACKING_URI must name one.

    `settings` defaults to `registry` in the project's `params.yaml`.
    """
    if project is None:
        with open_store(None, settings or RegistrySettings()) as store:
            yield store
        return
    if settings is None:
        settings = read_params(project.params_path).registry
    local_store = LocalStore(project.home, staging_directory=project.state_directory)
    with project.create_lock("tracking"), open_store(local_store, settings) as store:
        yield store
