"""The HateCheck section."""

from otnn.evaluation.experiment import Experiment, remove_duplicates
from otnn.reporting.document import Cell, Section, Statistic, Table, build_section

_INTRODUCTION = (
    "The accuracy of each stored model on HateCheck's cases, at the model's own threshold. A functionality that ends "
    "in _h has hateful cases, and one that ends in _nh non-hateful cases. A model that flags every text scores 100 "
    "and 0."
)


def build_hatecheck_section(experiment: Experiment) -> Section | None:
    accuracies_by_run = experiment.hatecheck_accuracies
    if not accuracies_by_run:
        return None
    group_names = remove_duplicates(name for accuracies in accuracies_by_run.values() for name in accuracies)
    rows: list[list[Cell]] = [
        [name, *(Statistic.from_samples([accuracies.get(name)]) for accuracies in accuracies_by_run.values())]
        for name in group_names
    ]
    columns = ["cases", *(run_path.replace("/", ", ") for run_path in accuracies_by_run)]
    return build_section("HateCheck", _INTRODUCTION, [Table("hatecheck", "Accuracy", columns, rows)])
