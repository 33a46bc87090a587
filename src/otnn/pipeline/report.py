"""The report stage: from `build/runs` to tables, figures and one page in `build/report`."""

from pathlib import Path

from otnn.errors import OtnnError
from otnn.evaluation.collection import collect_validation_curves
from otnn.evaluation.experiment import Experiment
from otnn.evaluation.measurement import measure_experiment
from otnn.evaluation.neighborhoods import NeighborhoodAnalysis
from otnn.evaluation.selection import Selection, describe_selections
from otnn.papers import bose2022, singh2021
from otnn.pipeline import execution
from otnn.pipeline.champions import find_champion_directories
from otnn.project.paths import Project
from otnn.reporting.document import Section
from otnn.reporting.dvc_files import write_dvc_metrics, write_dvc_plots
from otnn.reporting.phrases import format_data_note, format_setup
from otnn.reporting.plain_text import render_results_text
from otnn.reporting.sections.challenger import build_challenger_sections
from otnn.reporting.sections.classes import build_classes_section
from otnn.reporting.sections.gains import build_gains_section
from otnn.reporting.sections.hatecheck import build_hatecheck_section
from otnn.reporting.sections.provenance import build_provenance_section
from otnn.reporting.sections.results import build_results_section
from otnn.reporting.sections.significance import build_significance_section
from otnn.reporting.sections.tuning import build_tuning_section
from otnn.reporting.writer import write_document
from otnn.runs.index import RunIndex
from otnn.settings.schema import AnalysesSettings, Settings
from otnn.storage.files import write_atomically, write_text


def run_stage(project: Project, settings: Settings) -> None:
    """Replace `build/report`."""
    if not (project.build_directory / "runs" / "index.json").exists():
        raise OtnnError("There are no runs to report on in build/runs. Run `dvc repro` first.")
    with write_atomically(project.build_directory / "report") as temporary_directory:
        temporary_directory.mkdir()
        write_report(project, settings, temporary_directory)


def write_report(project: Project, settings: Settings, output_directory: Path) -> None:
    """Fill the empty `output_directory`. The same runs, champions and `settings.analyses` give the same bytes."""
    experiment = measure_experiment(project.build_directory, settings.analyses)
    run_index = RunIndex.load(project.build_directory / "runs")
    selections = describe_selections(run_index, find_champion_directories(project, settings))
    write_text(output_directory / "results.txt", render_results_text(experiment, selections))
    write_dvc_metrics(experiment, output_directory / "metrics.json")
    write_dvc_plots(experiment, collect_validation_curves(project.build_directory), output_directory / "plots")
    neighborhoods = _analyze_neighborhoods(project, settings, experiment)
    write_document(_build_document(experiment, selections, neighborhoods, settings.analyses), output_directory)


def _analyze_neighborhoods(project: Project, settings: Settings, experiment: Experiment) -> list[NeighborhoodAnalysis]:
    analyses = settings.analyses
    if not (analyses.voting or analyses.examples):
        return []
    from otnn.evaluation.embedding_spaces import analyze_neighborhoods  # Imports the encoders.

    context = execution.create_execution_context(project, settings)
    return analyze_neighborhoods(experiment.main_entries, project.build_directory, analyses, context, project.home)


def _build_document(
    experiment: Experiment,
    selections: dict[str, Selection | None],
    neighborhoods: list[NeighborhoodAnalysis],
    analyses: AnalysesSettings,
) -> Section:
    entries = experiment.main_entries
    overview_entries = [entry for entry in entries if not singh2021.is_olid_entry(entry)]
    blocks = [
        format_data_note(experiment, experiment.entries),
        *build_challenger_sections(experiment, selections, with_ranking=True),
        build_results_section(experiment, overview_entries, entries, bose2022.PUBLISHED_F1, with_chart=True),
        singh2021.build_olid_section(experiment),
        build_gains_section(experiment),
        build_significance_section(experiment),
        build_tuning_section(experiment),
        bose2022.build_ablation_section(experiment) if analyses.ablation else None,
        bose2022.build_label_count_section(experiment, with_chart=True) if analyses.label_counts else None,
        *bose2022.build_neighborhood_sections(experiment, neighborhoods),
        bose2022.build_ce_knn_section(experiment) if analyses.ce_knn_ks else None,
        build_classes_section(experiment, singh2021.build_class_figures(experiment)) if analyses.classes else None,
        build_hatecheck_section(experiment),
        bose2022.build_timing_section(experiment),
        build_provenance_section(experiment, format_setup(experiment.entries)),
    ]
    return Section("otnn report", [block for block in blocks if block])
