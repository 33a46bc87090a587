"""The connection to MLflow: a local store, or the one that MLFLOW_TRACKING_URI names."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Run as MlflowRun
from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException
from requests import RequestException
from sqlalchemy.exc import SQLAlchemyError

from otnn.errors import OtnnError
from otnn.settings.schema import RegistrySettings
from otnn.tracking.artifact_location import create_artifact_location, get_database_dialect, validate_artifact_location
from otnn.tracking.local_store import LocalStore

TRACKING_URI_VARIABLE = "MLFLOW_TRACKING_URI"
KEY_TAG = "otnn.key"
"""Identifies what an MLflow run, logged model or model version was created from, so that each is created once."""


@dataclass
class TrackingStore:
    client: MlflowClient
    prefix: str
    """Precedes the names of the experiment and of the registered models."""
    include_texts: bool
    """Whether the texts of a user's corpora may be logged."""

    @property
    def experiment_name(self) -> str:
        return f"{self.prefix}otnn"

    @cached_property
    def experiment_id(self) -> str:
        """The ID of the experiment that contains all of otnn's runs. It is created or restored on first use."""
        name = self.experiment_name
        if experiment := self.client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":
                self.client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id

        location = create_artifact_location(self.client.tracking_uri, name)
        return self.client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})

    @cached_property
    def runs_by_key(self) -> dict[str, MlflowRun]:
        """Includes the runs that a user deleted, so that they are not logged again."""
        runs_by_key: dict[str, MlflowRun] = {}
        page_token = None
        while True:
            page = self.client.search_runs([self.experiment_id], run_view_type=ViewType.ALL, page_token=page_token)
            runs_by_key |= {run.data.tags[KEY_TAG]: run for run in page if KEY_TAG in run.data.tags}
            page_token = page.token
            if not page_token:
                return runs_by_key

    def refresh_run(self, run_id: str) -> MlflowRun:
        """Read a run again after a change, and update `runs_by_key`."""
        run = self.client.get_run(run_id)
        self.runs_by_key[run.data.tags[KEY_TAG]] = run
        return run

    def is_deleted(self, key: str) -> bool:
        return key in self.runs_by_key and self.runs_by_key[key].info.lifecycle_stage == "deleted"

    def is_logged(self, key: str) -> bool:
        """Return whether the run with `key` was logged completely, or was deleted by a user."""
        if key not in self.runs_by_key:
            return False
        return self.runs_by_key[key].info.status != "RUNNING" or self.is_deleted(key)


@contextmanager
def open_store(local_store: LocalStore | None, settings: RegistrySettings) -> Iterator[TrackingStore]:
    """Yield the store that MLFLOW_TRACKING_URI names, or else `local_store`. The caller provides any locking.

    Raises:
        OtnnError: There is no store, its artifacts are on another machine, or MLflow fails inside the block.
    """
    uri = os.environ.get(TRACKING_URI_VARIABLE)
    try:
        if not uri:
            if local_store is None:
                raise OtnnError(
                    f"There is no registry here. Run this in an otnn project, or set {TRACKING_URI_VARIABLE}."
                )
            uri = local_store.uri
            local_store.prepare_database()
        with _override_global_uri(uri):
            store = TrackingStore(_create_client(uri), settings.prefix, settings.texts)
            is_shared_database = get_database_dialect(uri) and (local_store is None or uri != local_store.uri)
            if is_shared_database and (experiment := store.client.get_experiment_by_name(store.experiment_name)):
                validate_artifact_location(experiment)
            yield store
    except (MlflowException, RequestException, SQLAlchemyError, sqlite3.Error) as error:
        cause = _describe_cause(error)
        raise OtnnError(f"MLflow at {uri} failed: {cause}. Trained runs are kept; `dvc repro` logs them.") from None


def _create_client(uri: str) -> MlflowClient:
    try:
        return MlflowClient(uri)
    except ModuleNotFoundError as error:
        raise OtnnError(f"{TRACKING_URI_VARIABLE} needs the module {error.name}, which is not installed.") from None


def _describe_cause(error: Exception) -> str:
    if "Max retries" in str(error):
        return "the server does not respond"
    return str(error).splitlines()[0].rstrip(".")


@contextmanager
def _override_global_uri(uri: str) -> Iterator[None]:
    """Set the global tracking URI for the block, because some MLflow functions ignore the client's."""
    previous_variable = os.environ.get(TRACKING_URI_VARIABLE)
    previous_uri = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    mlflow.set_tracking_uri(uri)
    try:
        yield
    finally:
        mlflow.set_tracking_uri(previous_uri)  # This also writes the environment variable.
        os.environ.pop(TRACKING_URI_VARIABLE, None)
        if previous_variable:
            os.environ[TRACKING_URI_VARIABLE] = previous_variable
