"""Optuna's storage: a SQLite file, or the database that OTNN_STUDY_STORAGE names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.storages import RDBStorage
from sqlalchemy.exc import SQLAlchemyError

from otnn.errors import OtnnError
from otnn.storage.urls import build_sqlite_url

STORAGE_URL_VARIABLE = "OTNN_STUDY_STORAGE"
_SQLITE_TIMEOUT_SECONDS = 60


def resolve_storage_url(default_database_path: Path) -> str:
    """Return the URL in OTNN_STUDY_STORAGE, or else that of the SQLite file at `default_database_path`."""
    url = os.environ.get(STORAGE_URL_VARIABLE) or build_sqlite_url(default_database_path)
    return url.replace("postgresql://", "postgresql+psycopg://", 1)


def is_sqlite_url(url: str) -> bool:
    return url.startswith("sqlite")


@contextmanager
def open_storage(url: str) -> Iterator[RDBStorage]:
    """Yield the storage at `url`, and raise database errors inside the block as `OtnnError`."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        storage = _connect_storage(url)
        try:
            yield storage
        finally:
            storage.remove_session()
            storage.engine.dispose()
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise OtnnError(
            f"The study storage failed: {cause}. Check {STORAGE_URL_VARIABLE} and the disk, then run again."
        ) from None


def _connect_storage(url: str) -> RDBStorage:
    sqlite_options = {"connect_args": {"timeout": _SQLITE_TIMEOUT_SECONDS}}
    engine_options = sqlite_options if is_sqlite_url(url) else {"pool_pre_ping": True}
    try:
        return RDBStorage(url, engine_kwargs=engine_options)
    except ImportError:
        scheme = url.partition(":")[0]
        raise OtnnError(
            f"The database driver for {STORAGE_URL_VARIABLE} ({scheme}) is not installed. "
            "The cluster extra includes PostgreSQL's."
        ) from None


def open_trial(storage: RDBStorage, study: optuna.Study, number: int) -> optuna.Trial:
    """Return a handle to a running trial, which any process may have started."""
    return optuna.Trial(study, get_trial_id(storage, study, number))


def get_trial_id(storage: RDBStorage, study: optuna.Study, number: int) -> int:
    return storage.get_trial_id_from_study_id_trial_number(storage.get_study_id_from_name(study.study_name), number)
