"""`otnn init`."""

from pathlib import Path

from otnn.project.params_file import update_params
from otnn.project.paths import Project
from otnn.project.scaffold import create_project, find_repository_root, is_initialized
from otnn.settings.params import parse_assignments
from otnn.settings.presets import get_preset_values


def run_init(directory: Path, preset: str | None, assignments: list[str], force: bool) -> None:
    """Create a project in `directory`, or update the settings of the one that is there."""
    root = directory.resolve()
    project = Project(root=root, home=root)
    overrides = parse_assignments(assignments)
    if is_initialized(project):
        update = update_params(project, preset, overrides, force)
        changes = " and your changes" if update.preserved_keys or overrides else ""
        print(f"params.yaml has the preset {update.preset}{changes}.")
        if preset and update.preserved_keys:
            print(f"Kept your edits of {', '.join(update.preserved_keys)}. Add --force to discard them.")
        return

    setting_values = get_preset_values(preset or "own") | overrides
    create_project(project, setting_values)
    print(f"Created an otnn project in {directory}, with the preset {setting_values['preset']}.")
    if (repository_root := find_repository_root(root)) != root:
        print(f"It is part of the git repository {repository_root}. Commit its files there.")
    data_command = "`otnn data add NAME FILE`, then " if setting_values["preset"] == "own" else ""
    print(f"Next, in that directory: {data_command}`dvc repro`.")
