"""Publication of a build's scores in `results/` and `docs/`."""

from pathlib import Path

from otnn.errors import OtnnError
from otnn.evaluation.experiment import Experiment, group_by_pair
from otnn.evaluation.measurement import measure_experiment
from otnn.papers import bose2022, singh2021
from otnn.project.paths import Project
from otnn.reporting.document import Section
from otnn.reporting.publishing import add_record, write_pages
from otnn.reporting.sections.gains import build_gains_section
from otnn.reporting.sections.hatecheck import build_hatecheck_section
from otnn.reporting.sections.results import build_results_section
from otnn.reporting.sections.significance import build_significance_section
from otnn.reporting.sections.tuning import build_tuning_section
from otnn.settings.schema import Settings


def publish_results(project: Project, settings: Settings, name: str | None = None) -> Path:
    """Record the runs in `build/runs`, and regenerate the pages of all records.

    Args:
        project: The project whose runs are published.
        settings: `analyses` selects the measurements, and `preset` is the default name.
        name: The record's name. If it is given, earlier records of that name are deleted.

    Returns:
        The path of `docs/results.md`.

    Raises:
        OtnnError: The project has no runs, a record is unreadable, or a page would replace a handwritten file.
    """
    if not (project.build_directory / "runs" / "index.json").exists():
        raise OtnnError("There are no runs to publish in build/runs. Run `dvc repro` first.")
    experiment = measure_experiment(project.build_directory, settings.analyses)
    add_record(experiment, project.root / "results", name or settings.preset, replace_others=bool(name))
    return write_results_pages(project.root)


def write_results_pages(root_directory: Path) -> Path:
    """Regenerate the pages in `root_directory/docs` from `root_directory/results`, and return the overview's path."""
    return write_pages(root_directory / "results", root_directory / "docs", _build_record_sections)


def _build_record_sections(experiment: Experiment) -> list[Section]:
    """Return the report's sections that need no predictions, without figures and with fewer tables per pair."""
    entries = experiment.main_entries
    overview_entries = [entry for entry in entries if not singh2021.is_olid_entry(entry)]
    detailed_entries = entries
    if len(group_by_pair(entries)) > 1:
        # The cascade is the one entry that no table across pairs shows.
        detailed_entries = [entry for entry in entries if singh2021.is_cascade_entry(entry)]
    interval_score_name = "f1" if overview_entries else "macro_f1"
    sections = [
        build_results_section(experiment, overview_entries, detailed_entries, bose2022.PUBLISHED_F1, with_chart=False),
        singh2021.build_olid_section(experiment),
        build_gains_section(experiment) or build_significance_section(experiment, interval_score_name),
        build_tuning_section(experiment),
        bose2022.build_ablation_section(experiment),
        bose2022.build_label_count_section(experiment, with_chart=False),
        bose2022.build_ce_knn_section(experiment),
        build_hatecheck_section(experiment),
        bose2022.build_timing_section(experiment),
    ]
    return [section for section in sections if section]
