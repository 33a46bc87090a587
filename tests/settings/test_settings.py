from pathlib import Path

import pytest
import yaml

from otnn.errors import OtnnError
from otnn.pipeline.plan import plan_run_groups
from otnn.project.paths import Project
from otnn.project.validation import validate_experiment
from otnn.settings.keys import validate_settings
from otnn.settings.params import edit_params, parse_assignments, read_params, render_params
from otnn.settings.presets import PRESETS, get_preset_values


@pytest.mark.parametrize("name", PRESETS)
def test_preset_parses_equally_in_yaml_1_1_and_1_2(name, tmp_path):
    text = render_params(get_preset_values(name))
    (tmp_path / "params.yaml").write_text(text)
    settings = read_params(tmp_path / "params.yaml")
    validate_experiment(settings, tmp_path)
    assert settings == validate_settings(get_preset_values(name))
    assert yaml.safe_load(text)["train"]["learning_rate"] == settings.train.learning_rate


@pytest.mark.parametrize("name", PRESETS)
def test_edit_params_converts_presets_and_keeps_comments(name):
    before, after = get_preset_values("paper"), get_preset_values(name)
    edited = edit_params(
        "# mine\n" + render_params(before), {key: value for key, value in after.items() if value != before[key]}
    )
    assert edited == "# mine\n" + render_params(after)


def test_edit_params_keeps_settings_of_partial_file():
    edited = yaml.safe_load(edit_params("seeds: [4]\n", {"ot.k": 7}))
    assert (edited["seeds"], edited["ot"]["k"]) == ([4], 7)


def test_paper_preset_has_published_hyperparameters(tmp_path):
    settings = validate_settings(get_preset_values("paper"))
    train, ot = settings.train, settings.ot
    assert (train.pooling, train.epochs, train.max_steps, train.learning_rate) == ("cls", 10, None, 5e-5)
    assert (train.batch_size, train.max_length, train.warmup, train.decay) == (32, 128, 0, False)
    assert (ot.alpha, ot.beta, ot.epsilon, ot.lam, ot.theta_s, ot.theta_t) == (0.05, 10, 0.2, 0.5, 1, 10)
    groups = plan_run_groups(Project(tmp_path, tmp_path), settings)
    tuned = {group.name: list(group.search_space) for group in groups if group.is_tuned}
    assert tuned == {
        name: ["ot.k"] for name in ("knn-ft", "otnn", "otnn-preselect", "otnn-sloss", "otnn-preselect-sloss")
    }


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("ot.lamda=1", "Did you mean 'ot.lambda'"),
        ("epochs=3", "Did you mean 'train.epochs'"),
        ("ot.epsilon=0", "ot.epsilon: input should be greater than 0"),
        ("train.epochs=many", "train.epochs"),
        ("ot.beta=.nan", "finite"),
        ("train=3", "section"),
        ("seeds=3", "should be a list"),
        ("seeds=[1, 1]", "seeds lists 1 twice"),
        ("seeds=[1", "not valid YAML"),
        ("methods=[otn]", "Did you mean 'otnn'"),
        ("methods=[{name: a, method: otnn, sett: {}}]", "Did you mean 'set'"),
        ("methods=[{name: a, method: otnn, set: {ot.kk: 1}}]", "Did you mean 'ot.k'"),
        ("methods=[{name: a, method: otnn, set: {seeds: [1]}}]", "not a setting of a single run"),
        ("pairs=[{source: a, target: a}]", "both source and target"),
        ("tune.space={ot.epsilon: {low: 0, high: 1}}", "ot.epsilon"),
        ("tune.space={ot.beta: {low: 5, high: 1}}", "a low below a high"),
        ("tune.space={split.seed: {choices: [1, 2]}}", "evaluated on"),
        ("decision={precision: 0.9, recall: 0.9}", "not both"),
        ("ot.k", "KEY=VALUE"),
    ],
)
def test_invalid_setting_raises_one_line_error(assignment, message, tmp_path):
    with pytest.raises(OtnnError, match=message) as error:
        validate_experiment(validate_settings(parse_assignments([assignment])), tmp_path)
    assert "\n" not in str(error.value)


def test_repository_params_match_demo_preset():
    params_path = Path(__file__).parents[2] / "params.yaml"
    assert params_path.read_text(encoding="utf-8") == render_params(get_preset_values("demo"))
