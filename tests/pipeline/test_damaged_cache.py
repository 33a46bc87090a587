"""Truncated cache entries and build outputs, and the modes of stored files."""

import os
import shutil
import stat

import pytest
import torch

import otnn
from otnn.storage.files import list_file_sizes, write_json
from otnn.training.checkpoints import Checkpointer

UMASK = 0o027


@pytest.fixture(scope="module")
def trained_template(template, tmp_path_factory):
    workspace = template.copy_to(tmp_path_factory.mktemp("trained") / "project")
    settings = {"train.epochs": 1, "source_stage.epochs": 1, "train.precision": "auto", "tune.trials": 1}
    workspace.set_params(settings | {"methods": ["otnn", "seq-ft"], "registry.methods": ["otnn"]})
    previous_umask = os.umask(UMASK)
    try:
        workspace.run_stages("train")
    finally:
        os.umask(previous_umask)
    return workspace


@pytest.fixture
def workspace(trained_template, tmp_path):
    return trained_template.copy_to(tmp_path / "project")


def truncate_files(directory, pattern="*"):
    paths = [path for path in directory.rglob(pattern) if path.is_file()]
    assert paths
    for path in paths:
        os.truncate(path, path.stat().st_size // 2)


def read_results(workspace):
    """Return the bytes of each run's scores and weights."""
    runs_directory = workspace.root / "build/runs"
    paths = [*runs_directory.rglob("probabilities.csv"), *runs_directory.rglob("*.safetensors")]
    return {path.relative_to(runs_directory): path.read_bytes() for path in paths}


def test_stages_rebuild_truncated_entries_of_every_kind(workspace, trained_template):
    kinds = ("corpora", "hardware", "neighbors", "pairs", "runs", "stages", "studies", "texts", "tokens", "vectors")
    for kind in kinds:
        truncate_files(workspace.project.cache.root / kind)
    shutil.rmtree(workspace.root / "build")

    messages = workspace.run_stages("train").stderr

    assert read_results(workspace) == read_results(trained_template)
    assert [kind for kind in kinds if f"damaged cache entry {kind}/" not in messages] == []


def test_truncated_weights_are_restored_from_build_without_training(workspace, trained_template):
    truncate_files(workspace.project.cache.root / "runs", "*.safetensors")
    workspace.run_stages("corpora")
    assert "Training 0 of" in workspace.run_otnn("stage", "train").stderr
    assert read_results(workspace) == read_results(trained_template)


def test_truncated_build_output_is_not_imported(workspace):
    runs_directory = workspace.root / "build/runs"
    output = {"path": "build/runs", "size": sum(list_file_sizes(runs_directory).values())}
    write_json(workspace.root / "dvc.lock", {"schema": "2.0", "stages": {"train": {"outs": [output]}}})
    expected_entries = workspace.list_cache_entries("runs")
    shutil.rmtree(workspace.project.cache.root / "runs")
    workspace.run_stages("corpora")
    assert workspace.list_cache_entries("runs") == expected_entries

    shutil.rmtree(workspace.project.cache.root / "runs")
    truncate_files(runs_directory, "*.safetensors")
    workspace.run_stages("corpora")
    assert workspace.list_cache_entries("runs") == []


def test_truncated_checkpoint_is_ignored(tmp_path):
    checkpointer = Checkpointer(tmp_path / "checkpoint", 1, torch.nn.Linear(2, 2))
    checkpointer.save({"step": 3})
    assert checkpointer.restore() == {"step": 3}
    truncate_files(tmp_path)
    assert checkpointer.restore() is None


def test_weights_have_mode_of_umask(trained_template, tmp_path):
    root = trained_template.root
    weight_paths = [*root.rglob("*.safetensors"), *root.glob(".otnn/cache/stages/*/weights")]
    assert {path.name for path in weight_paths} == {"model.safetensors", "head.safetensors", "weights"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in weight_paths} == {0o666 & ~UMASK}

    otnn.load(root / "build/runs/big-to-small/otnn/seed-0").save(tmp_path / "model")
    (tmp_path / "new-file").touch()
    assert len({path.stat().st_mode for path in tmp_path.rglob("*") if path.is_file()}) == 1
