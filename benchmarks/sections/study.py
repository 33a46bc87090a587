"""A study on Vidgen to Ethos against the same trials, each run to completion by `otnn train`."""

from benchmarks.harness import Contender
from benchmarks.project import PAIR_OPTIONS, get_or_create_project, measure_command_seconds
from benchmarks.tables import SingleWorkloadSection
from benchmarks.workload import Workload
from otnn.runs.directory import Run
from otnn.tuning.records import STUDY_FILE, StudyRecord

TRIAL_COUNT = 20


def measure_study(workload: Workload, trial_count: int = TRIAL_COUNT) -> dict[str, float]:
    directory = get_or_create_project(workload)
    study_seconds = measure_command_seconds(workload, directory, "otnn", "tune", *PAIR_OPTIONS, "--trials", trial_count)
    (record_path,) = directory.glob(f".otnn/cache/studies/*/{STUDY_FILE}")
    study = StudyRecord.read(record_path)

    training_seconds = 0.0
    validation_aurocs = []
    for trial in study.trials:
        overrides = [f"--set={key}={value}" for key, value in trial.params.items()]
        command = ("otnn", "train", *PAIR_OPTIONS, *overrides, "--out", "run")
        training_seconds += measure_command_seconds(workload, directory, *command)
        validation_aurocs.append(Run(directory / "run").metrics.validation["auroc"])
    return {
        f"A study of {trial_count} trials, s": study_seconds,
        "The same trials through `otnn train`, s": training_seconds,
        "Trials pruned": sum(trial.state == "pruned" for trial in study.trials),
        "Best validation AUROC in the study": study.trials[study.best_trial_number].value,
        "Best validation AUROC of the full runs": max(validation_aurocs),
    }


SECTION = SingleWorkloadSection("A study", [Contender("study", measure_study)])
