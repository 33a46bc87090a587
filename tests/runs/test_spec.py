"""What a run's key covers, and the check that a job runs on the device in its key."""

import shutil
from dataclasses import replace

import pytest
from synthetic_corpora import create_transfer_data
from tiny_models import create_encoder
from training_helpers import create_spec, train_run

import otnn
from otnn.encoder.hardware import DeviceSpec, HardwareProfile, load_hardware_profile
from otnn.methods.catalog import METHODS
from otnn.runs.jobs import HardwareMismatchError, TrainingJob
from otnn.runs.spec import RunSpec
from otnn.settings.schema import Settings
from otnn.storage import versions
from otnn.storage.cache import ArtifactCache
from otnn.training.context import ExecutionContext

CPU_PROFILE = HardwareProfile("cpu", {"cpu": "fp32"})
BF16_CPU_PROFILE = HardwareProfile("cpu", {"cpu": "bf16"})
GPU_PROFILE = HardwareProfile("cuda", {"cuda": "bf16", "cpu": "fp32"})


def compute_key(encoder, profile, method_name="target-ft", overrides=()):
    method = METHODS[method_name]
    settings = method.resolve_settings(Settings(), {"train.encoder": str(encoder)} | dict(overrides))
    return RunSpec.create(method_name, method, settings, 0, encoder, lambda: profile).key


def test_key_contains_the_resolved_device_and_precision(encoder):
    profiles = (CPU_PROFILE, BF16_CPU_PROFILE, GPU_PROFILE)
    assert len({compute_key(encoder, profile) for profile in profiles}) == 3
    assert len({compute_key(encoder, profile, "svm") for profile in profiles}) == 1
    explicit_gpu = {"train.device": "cuda:1", "train.precision": "bf16"}
    assert compute_key(encoder, CPU_PROFILE, overrides=explicit_gpu) == compute_key(encoder, GPU_PROFILE)


@pytest.mark.parametrize("name", ["PREPROCESSING_VERSION", "ENCODER_VERSION", "TRAINER_VERSION"])
def test_key_contains_each_component_version(name, encoder, monkeypatch):
    original_key = compute_key(encoder, CPU_PROFILE)
    monkeypatch.setattr(versions, name, getattr(versions, name) + 1)
    assert compute_key(encoder, CPU_PROFILE) != original_key


def test_key_follows_a_local_encoder_that_changed_in_place(tmp_path):
    original_key = compute_key(create_encoder(tmp_path / "encoder", seed=0), CPU_PROFILE)
    shutil.copytree(create_encoder(tmp_path / "other", seed=1), tmp_path / "encoder", dirs_exist_ok=True)
    assert compute_key(tmp_path / "encoder", CPU_PROFILE) != original_key


def test_job_refuses_another_device_than_its_key_has_and_clears_the_profile(tmp_path, encoder):
    cache = ArtifactCache(tmp_path)
    load_hardware_profile(cache, detect=lambda: GPU_PROFILE)
    spec = replace(
        create_spec(tmp_path, encoder, "target-ft", create_transfer_data()), device=DeviceSpec("cuda", "bf16")
    )
    with pytest.raises(HardwareMismatchError, match="planned for cuda/bf16, but would run on cpu/fp32"):
        TrainingJob(spec).try_run(ExecutionContext(cache))
    assert not cache.list_entries("runs")
    assert load_hardware_profile(cache, detect=lambda: CPU_PROFILE) == CPU_PROFILE


def test_copy_under_another_name_renames_the_record_and_the_model_card(tmp_path, encoder):
    run = train_run(tmp_path, encoder, "svm", create_transfer_data())
    copy = run.copy_to(tmp_path / "copy", name="renamed")
    assert (copy.record.name, copy.key) == ("renamed", run.key)
    assert otnn.load(copy.directory).card.name == "renamed"
    assert (copy.model_directory / "README.md").read_text().startswith("# small: renamed\n")
    assert otnn.load(run.directory).card.name == "svm"
