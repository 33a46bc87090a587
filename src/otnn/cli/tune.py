"""`otnn tune`."""

import logging
from typing import Any

from otnn.errors import OtnnError
from otnn.pipeline.single_run import load_group_data, plan_command_group
from otnn.project.paths import Project
from otnn.settings.params import parse_assignments
from otnn.storage.files import write_text
from otnn.storage.hashing import hash_values
from otnn.tuning.records import STUDY_FILE, StudyRecord

_logger = logging.getLogger(__name__)
_OPTION_SETTINGS = {"trials": "tune.trials", "workers": "compute.workers", "scheduler": "compute.scheduler"}


def run_tune(sources: list[str], target: str, method: str | None, assignments: list[str], **options: Any) -> None:
    """Run one study, print its selection and log it to MLflow."""
    option_overrides = {_OPTION_SETTINGS[name]: value for name, value in options.items() if value is not None}
    overrides = parse_assignments(assignments) | option_overrides
    project = Project.find_current()
    group = plan_command_group(project, sources, target, method, overrides)
    if not group.search_space:
        example_key = next(iter(group.method.parameter_defaults), "train.learning_rate")
        raise OtnnError(f"{group.name} reads no setting of tune.space. Add one there, such as {example_key}.")
    if not group.settings.tune.trials:
        raise OtnnError("tune.trials is 0. Give --trials, with at least 1.")
    data = load_group_data(project, group)

    # Imported after validation, so that a usage error does not wait for them.
    from otnn.pipeline.execution import open_executor
    from otnn.pipeline.tune import describe_pipeline_use, describe_selection, run_group_study

    with open_executor(project, group.settings) as executor:
        study_directory = run_group_study(project, group, data, executor)
    study = StudyRecord.read(study_directory / STUDY_FILE)
    # The tune stage depends on this file, so new trials invalidate the stage.
    write_text(project.state_directory / "tuned", hash_values(study.to_dict()))
    print(f"Study {study.name}: {len(study.trials)} trials. {describe_selection(study)}")

    from otnn.project.tracking import open_project_store
    from otnn.tracking.studies import log_study

    with open_project_store(project, group.settings.registry) as store:
        log_study(store, study_directory)
    if study.best_trial_number is None:
        raise OtnnError(f"No trial finished. {study.trials[0].reason}")
    _logger.info(describe_pipeline_use(project, group))
