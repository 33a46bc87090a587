"""Changes to the `params.yaml` of an existing project."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from otnn.project.paths import Project
from otnn.project.validation import validate_experiment
from otnn.settings.keys import dump_settings, validate_settings
from otnn.settings.params import edit_params, read_params, render_params
from otnn.settings.presets import PRESETS, get_preset_values
from otnn.storage.files import write_text


@dataclass(frozen=True)
class ParamsUpdate:
    preset: str
    preserved_keys: list[str]
    """The settings that the user had edited, and that kept their values."""


def update_params(project: Project, preset: str | None, overrides: Mapping[str, Any], force: bool) -> ParamsUpdate:
    """Switch to `preset`, if given, and apply `overrides`.

    A setting that differs from the current preset counts as edited, and keeps its value unless `force` is true.
    """
    if force and preset:  # The current file is not parsed, so this also repairs an invalid one.
        values = get_preset_values(preset) | dict(overrides)
        validate_experiment(validate_settings(values), project.root)
        write_text(project.params_path, render_params(values))
        return ParamsUpdate(preset, [])

    current_values = dump_settings(read_params(project.params_path))
    edited_values = {} if force else _find_edited_values(current_values)
    base_values = get_preset_values(preset or current_values["preset"]) if preset or force else current_values
    settings = validate_settings(base_values | edited_values | dict(overrides))
    validate_experiment(settings, project.root)
    changed_values = {key: value for key, value in dump_settings(settings).items() if value != current_values.get(key)}
    write_param_values(project, changed_values)
    return ParamsUpdate(settings.preset, [key for key in edited_values if key not in overrides])


def write_param_values(project: Project, values: dict[str, Any]) -> None:
    """Set `values`, by dotted key, and preserve the file's comments and other settings."""
    text = project.params_path.read_text(encoding="utf-8-sig")
    write_text(project.params_path, edit_params(text, values))


def _find_edited_values(values: Mapping[str, Any]) -> dict[str, Any]:
    preset = values["preset"]
    preset_values = dump_settings(validate_settings(get_preset_values(preset))) if preset in PRESETS else {}
    return {key: value for key, value in values.items() if key != "preset" and value != preset_values.get(key)}
