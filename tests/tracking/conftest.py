import pytest

from otnn.settings.schema import RegistrySettings
from otnn.tracking.local_store import LocalStore
from otnn.tracking.store import open_store


@pytest.fixture(scope="session")
def store_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def store(store_directory, request):
    """A tracking store with an experiment of its own. Tests share the database, which is slow to create."""
    local_store = LocalStore(store_directory, staging_directory=store_directory / "staging")
    with open_store(local_store, RegistrySettings(prefix=f"{request.node.name}-")) as store:
        yield store
