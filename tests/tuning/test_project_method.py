"""Settings that a project's method declares, and what `otnn tune` says about the pipeline."""

import pytest

from otnn.errors import OtnnError
from otnn.methods.catalog import find_method
from otnn.pipeline.plan import load_settings
from otnn.pipeline.single_run import plan_command_group
from otnn.pipeline.tune import describe_pipeline_use

METHOD_SOURCE = """
from otnn.methods.fine_tune import fine_tune_network
from otnn.model.classifier import Classifier


def fit(task, repeats=0, *, scale=1.0, callback=print):
    task.notes |= {"repeats": repeats, "scale": scale}
    network = Classifier(task.encoder, task.train.classes).eval()
    for _ in range(repeats):
        fine_tune_network(task, network)
    return network
"""


def write_method(root, source_code):
    (root / "methods").mkdir(exist_ok=True)
    (root / "methods" / "mine.py").write_text(source_code)


def test_declared_setting_is_tuned_and_reaches_fit(workspace):
    write_method(workspace.root, METHOD_SOURCE)
    command = ("tune", "--source", "big", "--target", "small", "--method", "mine", "--trials", 2)
    assert "reads no setting of tune.space" in workspace.run_otnn(*command, status=1).stderr
    space = {"custom.repeats": {"choices": [1]}, "ot.k": {"choices": [5, 10]}}
    workspace.set_params({"methods": ["mine"], "tune.methods": ["mine"], "tune.trials": 2, "tune.space": space})
    workspace.run_otnn("init", "--set", "custom.scale=2")

    result = workspace.run_otnn(*command)
    workspace.run_stages("train")

    assert "Tuning custom.repeats for mine" in result.stderr
    assert "`dvc repro` trains with this study's result" in result.stderr
    runs = {entry.name: workspace.run_index.get_run(entry) for entry in workspace.run_index.entries}
    assert {name: run.settings["custom.repeats"] for name, run in runs.items()} == {"mine": 1, "mine-untuned": 0}
    assert runs["mine"].metrics.step_count > runs["mine-untuned"].metrics.step_count == 0
    assert runs["mine"].settings["custom.scale"] == 2.0


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"custom.sclae": 1}, "Unknown setting 'custom.sclae'.*custom.repeats, custom.scale"),
        ({"custom.callback": 1}, "Unknown setting"),
        ({"methods": [{"name": "otnn", "set": {"custom.scale": 1}}]}, "Declared: none"),
        ({"methods": ["mine"], "custom.repeats": 1.5}, "has type int"),
        ({"tune.space": {"custom.repeats": {"low": 0.5, "high": 2}}}, "has type int"),
    ],
)
def test_undeclared_or_mistyped_setting_is_rejected(overrides, expected_message, workspace):
    write_method(workspace.root, METHOD_SOURCE)
    with pytest.raises(OtnnError, match=expected_message):
        load_settings(workspace.project, overrides)


@pytest.mark.parametrize(
    ("source_code", "expected_keys"),
    [
        ("def fit(task): pass", set()),
        ("def fit(task): task.settings.ot.k", {"ot.k"}),
        ("def fit(task):\n    plan = task.settings.ot\n    plan.lam", {"ot.lambda"}),
        ("from otnn.methods import transport", {"ot.k", "ot.lambda"}),
        ("from otnn.methods.auto import fit", {"ot.k", "ot.lambda", "auto.source_share"}),
    ],
)
def test_study_searches_only_method_settings_that_the_file_names(source_code, expected_keys, tmp_path):
    write_method(tmp_path, source_code)
    keys = {"ot.k", "ot.lambda", "auto.source_share", "train.learning_rate"}
    assert set(filter(find_method("mine", tmp_path).uses_setting, keys)) == expected_keys | {"train.learning_rate"}


@pytest.mark.parametrize(
    ("params", "method_name", "overrides", "expected_text"),
    [
        ({"tune.trials": 4}, "otnn", {"tune.trials": 9, "compute.workers": 2}, "trains with"),
        ({"tune.trials": 0}, "otnn", {"tune.trials": 9}, "tune.trials is 0"),
        ({"tune.trials": 4}, "otnn", {"ot.theta_t": 1}, "--set options differ"),
        ({"tune.trials": 4}, "otnn", {"tune.objective": "loss"}, "--set options differ"),
        ({"tune.trials": 4, "tune.methods": []}, "otnn", {}, "tune.methods"),
        ({"tune.trials": 4}, "otnn-sloss", {}, "does not list otnn-sloss in methods"),
        ({"tune.trials": 4, "pairs": [{"source": "small", "target": "big"}]}, "otnn", {}, "in pairs"),
    ],
)
def test_message_says_whether_the_pipeline_uses_the_study(params, method_name, overrides, expected_text, workspace):
    workspace.set_params(params)
    group = plan_command_group(workspace.project, ["big"], "small", method_name, overrides)
    assert expected_text in describe_pipeline_use(workspace.project, group)
