"""Shared fixtures. Tests run offline, on one thread, and isolated from the user's tracking and study stores."""

import os
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "OTNN_STUDY_STORAGE", "DVC_ROOT", "DVC_EXP_NAME"):
    os.environ.pop(name, None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each subprocess would compile otnn again.
os.environ |= {
    "HF_HUB_OFFLINE": "1",
    "OTNN_CORPUS_MIRROR": "http://127.0.0.1:9/",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    **{f"GIT_{role}_NAME": "otnn tests" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "tests@example.com" for role in ("AUTHOR", "COMMITTER")},
}

# A shell's background job ignores SIGINT, and the subprocesses that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

import otnn.tracking  # noqa: E402, F401 - sets the libraries' environment variables before they are imported
from otnn.process import tune_allocator, tune_garbage_collector  # noqa: E402

tune_allocator()
tune_garbage_collector()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A tiny BERT with the vocabulary of the synthetic corpora."""
    from synthetic_corpora import WORDS
    from tiny_models import create_encoder

    return create_encoder(tmp_path_factory.mktemp("encoder"), texts=WORDS)


@pytest.fixture(scope="session")
def reuse_mlflow_migrations():
    """Run MLflow's migrations, which take seconds, for one SQLite database in this process. Later ones are copies."""
    from mlflow.store.db import utils

    initialize_tables = utils._initialize_tables

    def initialize_or_copy_tables(engine):
        if engine.name != "sqlite" or not utils._is_empty_database(engine):
            return initialize_tables(engine)
        with closing(engine.raw_connection()) as connection:
            if migrated_database.execute("SELECT * FROM sqlite_master").fetchone():
                return migrated_database.backup(connection.driver_connection)
        initialize_tables(engine)
        with closing(engine.raw_connection()) as connection:
            return connection.driver_connection.backup(migrated_database)

    with (
        closing(sqlite3.connect(":memory:", check_same_thread=False)) as migrated_database,
        patch.object(utils, "_initialize_tables", initialize_or_copy_tables),
    ):
        yield


@pytest.fixture(scope="session")
def template(tmp_path_factory, encoder, reuse_mlflow_migrations):
    """A project whose pair is the synthetic corpora `big` and `small`. Tests work on copies."""
    from workspace import Workspace

    return Workspace.create_with_synthetic_corpora(tmp_path_factory.mktemp("template") / "project", encoder)


@pytest.fixture
def workspace(template, tmp_path):
    return template.copy_to(tmp_path / "project")


def pytest_collection_modifyitems(items):
    """Run the directories with slow files first, so that xdist's workers finish at nearly the same time."""
    slow_directories = {"cli", "compatibility", "pipeline", "project", "registry", "tracking", "tuning"}
    items.sort(key=lambda item: item.path.parent.name not in slow_directories)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
