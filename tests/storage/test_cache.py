import os

import pytest

from otnn.storage.cache import ArtifactCache, is_intact
from otnn.storage.files import remove_path


def write_value(directory):
    (directory / "value").write_text("built")


def test_get_or_build_reuses_complete_entry(tmp_path):
    cache = ArtifactCache(tmp_path)
    entry_directory = cache.get_or_build("kind", "key", write_value)
    assert cache.get_or_build("kind", "key", lambda _: pytest.fail("built again")) == entry_directory
    assert (entry_directory / "value").read_text() == "built"


def test_get_or_build_replaces_incomplete_entry(tmp_path):
    cache = ArtifactCache(tmp_path)
    cache.get_or_build("kind", "key", lambda directory: (directory / "stale").touch())
    entry_directory = cache.get_or_build("kind", "key", write_value, lambda directory: (directory / "value").exists())
    assert [path.name for path in entry_directory.iterdir()] == ["value"]


def test_failed_build_keeps_checkpoints_and_creates_no_entry(tmp_path):
    cache = ArtifactCache(tmp_path)
    scratch_directory = cache.get_scratch_directory("kind", "key")

    def build_and_fail(directory):
        write_value(directory)
        (scratch_directory / "checkpoint").touch()
        raise RuntimeError("build failed")

    with pytest.raises(RuntimeError, match="build failed"):
        cache.get_or_build("kind", "key", build_and_fail)
    assert cache.list_entries("kind") == []
    assert [path.name for path in scratch_directory.iterdir()] == ["checkpoint"]

    cache.get_or_build("kind", "key", write_value)
    assert not scratch_directory.exists()


def test_build_records_entries_that_it_reads(tmp_path):
    cache = ArtifactCache(tmp_path)
    existing_entry = cache.get_or_build("texts", "a", write_value)

    def build_vectors(directory):
        cache.get_or_build("texts", "a", write_value)

    run_entry = cache.get_or_build("runs", "c", lambda _: cache.get_or_build("vectors", "b", build_vectors))
    cache.get_or_build("texts", "unrelated", write_value)

    assert cache.list_references(run_entry) == {cache.get_path("vectors", "b")}
    assert cache.list_references(cache.get_path("vectors", "b")) == {existing_entry}
    assert cache.list_references(existing_entry) == set()


def write_nested_files(directory):
    (directory / "model").mkdir()
    for name in ("value", "model/weights", "model/config"):
        (directory / name).write_text("built")


@pytest.mark.parametrize("name", ["kind/key/value", "kind/key/model/weights", "sizes/kind-key"])
@pytest.mark.parametrize("size", [0, 2])
def test_get_or_build_rebuilds_entry_with_truncated_file(name, size, tmp_path):
    cache = ArtifactCache(tmp_path)
    entry_directory = cache.get_or_build("kind", "key", write_nested_files)
    os.truncate(tmp_path / name, size)
    assert cache.list_intact_entries("kind") == []

    cache.get_or_build("kind", "key", write_nested_files)
    assert cache.list_intact_entries("kind") == [entry_directory]
    assert {path.read_text() for path in entry_directory.rglob("*") if path.is_file()} == {"built"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [("kind/key/value", False), ("kind/key/model/config", False), ("kind/key/model", True), ("sizes", True)],
)
def test_entry_survives_deletion_of_only_its_weights_or_size_record(name, expected, tmp_path):
    entry_directory = ArtifactCache(tmp_path).get_or_build("kind", "key", write_nested_files)
    remove_path(tmp_path / name)
    assert is_intact(entry_directory) == expected
