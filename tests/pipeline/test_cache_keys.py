"""Which stages and runs a change invalidates. Most tests compare stage inputs and run keys, and train nothing."""

import re
from dataclasses import dataclass, replace

import pytest

import otnn
from otnn.core.labels import LabelSchema
from otnn.encoder.hardware import HardwareProfile, clear_hardware_profiles, load_hardware_profile
from otnn.methods.catalog import METHODS
from otnn.pipeline.plan import load_settings
from otnn.pipeline.train import plan_runs

ALL_NAMES = ["otnn", "seq-ft", "svm", "target-ft"]


@dataclass
class Snapshot:
    inputs_by_stage: dict[str, str]
    keys_by_name: dict[str, str]


@pytest.fixture(scope="module")
def split_template(template, tmp_path_factory):
    workspace = template.copy_to(tmp_path_factory.mktemp("split") / "project")
    workspace.set_params({"methods": ALL_NAMES, "tune.trials": 1})
    workspace.run_stages("splits")
    return workspace


@pytest.fixture
def workspace(split_template, tmp_path):
    return split_template.copy_to(tmp_path / "project")


def take_snapshot(workspace):
    workspace.run_stages("corpora")
    project = workspace.project
    inputs_by_stage = {path.stem: path.read_text() for path in (project.build_directory / "inputs").iterdir()}
    keys_by_name = {run.entry.name: run.spec.key for run in plan_runs(project, load_settings(project))}
    return Snapshot(inputs_by_stage, keys_by_name)


def list_changed_keys(before, after):
    return sorted(key for key in before if before[key] != after[key])


def find_invalidated(workspace, baseline):
    """Return the stages whose inputs, and the entries whose run keys, differ from those in `baseline`."""
    current = take_snapshot(workspace)
    stages = list_changed_keys(baseline.inputs_by_stage, current.inputs_by_stage)
    return stages, list_changed_keys(baseline.keys_by_name, current.keys_by_name)


def store_hardware_profile(workspace, cpu_precision, machine_id=None):
    profile = HardwareProfile("cpu", {"cpu": cpu_precision})
    load_hardware_profile(workspace.project.cache, machine_id, detect=lambda: profile)


def test_inverted_class_mapping_invalidates_only_transfer_runs(workspace, monkeypatch):
    baseline = take_snapshot(workspace)
    original = LabelSchema.map_classes_to
    monkeypatch.setattr(LabelSchema, "map_classes_to", lambda self, target: original(self, target)[::-1])
    assert find_invalidated(workspace, baseline) == (["splits", "train", "tune"], ["otnn", "seq-ft"])


@pytest.mark.parametrize(("name", "expected_stages"), [("svm", ["train"]), ("otnn", ["train", "tune"])])
def test_method_version_invalidates_only_that_method(name, expected_stages, workspace, monkeypatch):
    baseline = take_snapshot(workspace)
    monkeypatch.setitem(METHODS, name, replace(METHODS[name], version=METHODS[name].version + 1))
    assert find_invalidated(workspace, baseline) == (expected_stages, [name])


@pytest.mark.parametrize(
    ("constant", "expected_stages", "expected_names"),
    [
        ("storage.versions.SPLITS_VERSION", ["splits"], []),
        ("storage.versions.PREPROCESSING_VERSION", ["neighbors", "splits", "train", "tune"], ALL_NAMES),
        ("storage.versions.ENCODER_VERSION", ["neighbors", "train", "tune"], ALL_NAMES),
        ("storage.versions.TRAINER_VERSION", ["neighbors", "train", "tune"], ALL_NAMES),
        ("storage.versions.TRIAL_VERSION", ["tune"], []),
        ("pipeline.inputs.STAGE_LAYOUT_VERSION", ["neighbors", "report", "splits", "train", "tune"], []),
    ],
)
def test_component_version_invalidates_its_stages(constant, expected_stages, expected_names, workspace, monkeypatch):
    baseline = take_snapshot(workspace)
    monkeypatch.setattr(f"otnn.{constant}", -1)
    assert find_invalidated(workspace, baseline) == (expected_stages, expected_names)


@pytest.mark.parametrize(
    ("precision", "expected"),
    [("auto", (["neighbors", "train", "tune"], ["otnn", "seq-ft", "target-ft"])), ("fp32", ([], []))],
)
def test_hardware_profile_invalidates_runs_unless_precision_is_set(precision, expected, workspace):
    workspace.set_params({"train.precision": precision})
    store_hardware_profile(workspace, "fp32")
    baseline = take_snapshot(workspace)
    clear_hardware_profiles(workspace.project.cache)
    store_hardware_profile(workspace, "bf16")
    assert find_invalidated(workspace, baseline) == expected


def test_scheduler_profile_decides_run_keys(workspace):
    address = "tcp://127.0.0.1:9"  # Nothing connects to it, because its profile is cached.
    workspace.set_params({"train.precision": "auto"})
    store_hardware_profile(workspace, "fp32")
    store_hardware_profile(workspace, "bf16", machine_id=address)
    baseline = take_snapshot(workspace)
    workspace.set_params({"compute.scheduler": address})
    assert find_invalidated(workspace, baseline) == (["train", "tune"], ["otnn", "seq-ft", "target-ft"])


def test_corpora_stage_resolves_auto_from_cached_profile_without_heavy_imports(workspace):
    workspace.set_params({"train.device": "auto", "train.precision": "auto"})
    workspace.run_stages("corpora")
    import_log = workspace.run_command("otnn", "stage", "corpora", PYTHONPROFILEIMPORTTIME="1").stderr
    modules = set(re.findall(r"\| +(\w+)$", import_log, re.MULTILINE))
    assert "pydantic" in modules
    assert not modules & {"torch", "pandas", "optuna"}


def test_edited_project_method_invalidates_only_its_runs(workspace):
    (workspace.root / "methods").mkdir()
    for name in ("edited", "unchanged"):
        (workspace.root / "methods" / f"{name}.py").write_text("from otnn.methods.svm import fit\n")
    workspace.set_params({"methods": ["edited", "unchanged", "svm"]})
    baseline = take_snapshot(workspace)
    (workspace.root / "methods" / "edited.py").write_text("from otnn.methods.constant import fit\n")
    assert find_invalidated(workspace, baseline) == (["train"], ["edited"])


def test_renamed_entry_gets_current_name_without_retraining(workspace):
    workspace.set_params({"methods": [{"name": "before", "method": "svm"}], "registry.methods": ["svm"]})
    assert "Training 1 of 1" in workspace.run_stages("train").stderr
    train_inputs = (workspace.root / "build/inputs/train.json").read_text()

    workspace.set_params({"methods": [{"name": "after", "method": "svm"}]})
    assert "Training 0 of 1" in workspace.run_stages("train").stderr
    assert (workspace.root / "build/inputs/train.json").read_text() != train_inputs
    (entry,) = workspace.run_index.entries
    run = workspace.run_index.get_run(entry)
    assert entry.path == "big-to-small/after/seed-0"
    assert run.record.name == otnn.load(run.directory).card.name == "after"
