"""Import of `build/` into the cache, for results that `dvc pull` fetched or that outlived a deleted cache."""

import shutil
from functools import partial

from ruamel.yaml import YAML

from otnn.project.paths import Project
from otnn.runs.index import RunIndex
from otnn.storage.files import list_file_sizes
from otnn.tuning.records import STUDY_FILE, StudyRecord


def import_build_outputs(project: Project) -> None:
    """Add the runs and studies in `build/` to the cache, so that they are logged and not computed again."""
    truncated_outputs = _find_truncated_outputs(project)
    if "build/runs" not in truncated_outputs:
        _import_runs(project)
    if "build/tune" not in truncated_outputs:
        _import_studies(project)


def _find_truncated_outputs(project: Project) -> set[str]:
    """Return the outputs that are smaller than `dvc.lock` records. DVC restores them, or runs their stages again."""
    lock_path = project.root / "dvc.lock"
    stages = YAML(typ="safe").load(lock_path)["stages"] if lock_path.exists() else {}
    outputs = [output for stage in ("tune", "train") for output in stages.get(stage, {}).get("outs", [])]
    return {
        output["path"]
        for output in outputs
        if sum(list_file_sizes(project.root / output["path"]).values()) < output.get("size", 0)
    }


def _import_runs(project: Project) -> None:
    runs_directory = project.build_directory / "runs"
    if not (runs_directory / "index.json").exists():
        return
    index = RunIndex.load(runs_directory)
    runs = [index.get_run(entry) for entry in index.finished]
    stored_runs = [run for run in runs if (run.directory / "run.json").exists()]
    # Of several copies with one key, the first is imported, so those with weights go first.
    for run in sorted(stored_runs, key=lambda run: run.model_directory is None):
        project.cache.get_or_build("runs", run.key, run.copy_to)


def _import_studies(project: Project) -> None:
    for record_path in project.build_directory.glob(f"tune/*/*/{STUDY_FILE}"):
        copy_study = partial(shutil.copytree, record_path.parent, dirs_exist_ok=True)
        project.cache.get_or_build("studies", StudyRecord.read(record_path).name, copy_study)
