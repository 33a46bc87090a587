"""An `Experiment` with the measurements that `analyses` enables. The report and a published record both start here."""

from pathlib import Path

from otnn.evaluation.collection import collect_experiment
from otnn.evaluation.experiment import EntryResult, Experiment
from otnn.evaluation.gains import compute_paired_gains
from otnn.evaluation.hatecheck import compute_hatecheck_accuracies
from otnn.evaluation.significance import add_significance
from otnn.settings.schema import AnalysesSettings


def measure_experiment(build_directory: Path, analyses: AnalysesSettings) -> Experiment:
    """Score the runs in `build_directory`, and add the significance tests and HateCheck if `analyses` enables them."""
    experiment = collect_experiment(build_directory)
    if analyses.significance:
        experiment = experiment.replace(
            entries=add_significance(experiment.entries),
            gains=compute_paired_gains(experiment.main_entries, analyses.reference),
        )
    if analyses.hatecheck:
        experiment = experiment.replace(hatecheck_accuracies=compute_hatecheck_accuracies(build_directory))
    if not analyses.timing:
        experiment = experiment.replace(entries=[_remove_durations(entry) for entry in experiment.entries])
    return experiment


def _remove_durations(entry: EntryResult) -> EntryResult:
    return entry.replace(runs=[run.replace(train_seconds=None, epoch_seconds=None) for run in entry.runs])
