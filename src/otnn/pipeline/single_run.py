"""Planning, data loading and training for a command that handles one pair and one method without `dvc repro`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from otnn.encoder.hub import resolve_encoder
from otnn.errors import OtnnError
from otnn.methods.catalog import find_method
from otnn.pipeline.execution import create_run_spec, open_executor
from otnn.pipeline.plan import RunGroup, find_entry, load_settings
from otnn.project.corpora import require_known_corpora
from otnn.project.corpus_cache import get_parsed_corpus_directory
from otnn.project.data_store import sync_data_directory
from otnn.project.paths import Project
from otnn.runs.directory import Run
from otnn.runs.jobs import JobFailure, TrainingJob
from otnn.settings.keys import RUN_SETTINGS, flatten_settings, matches_prefix
from otnn.settings.schema import Pair, split_source_names
from otnn.storage.files import write_atomically

if TYPE_CHECKING:
    from otnn.corpora.transfer_data import TransferData


def plan_command_group(
    project: Project, sources: Sequence[str], target: str, entry_name: str | None, overrides: Mapping[str, Any]
) -> RunGroup:
    """Return the group that a command's options describe.

    Args:
        project: The project whose `params.yaml` gives the other settings.
        sources: Corpus names, each of which may join several with +.
        target: The corpus to classify.
        entry_name: An entry of `methods`, or a method. None means `auto` if `methods` lists it, and otherwise `otnn`.
        overrides: Settings by dotted key. They also override the entry's and the method's own settings.

    Raises:
        OtnnError: A setting is invalid, or the method needs a source other than `target`.
    """
    settings = load_settings(project, overrides)
    default_name = "auto" if any(entry.name == "auto" for entry in settings.methods) else "otnn"
    entry = find_entry(settings, entry_name or default_name)
    method = find_method(entry.method, project.root)
    entry_values = flatten_settings(entry.set)
    for key, value in overrides.items():
        is_shadowed = key in entry_values or key in method.default_overrides
        if is_shadowed and matches_prefix(RUN_SETTINGS, key):
            entry_values[key] = value

    source_names = list(dict.fromkeys(split_source_names("+".join(sources))))
    pair = Pair.model_construct(source="+".join(source_names), target=target)
    group = RunGroup(pair, entry.model_copy(update={"set": entry_values}), method, settings)
    if (method.needs_source and not source_names) or (group.reads_source and target in source_names):
        raise OtnnError(
            f"{group.name} needs a --source other than the target '{target}'. `otnn data list` shows the corpora."
        )
    return group


def load_group_data(project: Project, group: RunGroup) -> "TransferData":
    """Check that the corpora and encoders of `group` are available, cheapest check first, then split its rows."""
    pair, settings = group.pair, group.resolve_settings()
    sync_data_directory(project)
    require_known_corpora(project, pair.corpora)
    target_directory = get_parsed_corpus_directory(project, pair.target)
    source_directory = get_parsed_corpus_directory(project, pair.source) if group.reads_source else None
    for encoder_name in group.method.get_encoder_names(settings):
        resolve_encoder(encoder_name, project.home)

    from otnn.corpora.corpus import Corpus
    from otnn.corpora.transfer_data import TransferData

    source = Corpus.load(source_directory) if source_directory else None
    return TransferData.split(source, Corpus.load(target_directory), settings.split.size, settings.split.seed)


def train_single_run(project: Project, group: RunGroup, data: "TransferData", output_directory: Path | None) -> Run:
    """Train the first seed of `group` unless it is cached, and return its copy in `output_directory`.

    The default `output_directory` is under the project's `runs/`.

    Raises:
        OtnnError: The run failed or is unsupported.
    """
    spec = create_run_spec(project, group, data, group.settings.seeds[0])
    with open_executor(project, group.settings) as executor:
        ((_, result),) = executor.run_jobs([TrainingJob(spec)])
    if isinstance(result, JobFailure):
        raise OtnnError(f"{group.name} {result.status}: {result.reason}")

    cached_run = Run(result)
    pair_name = cached_run.title.partition("/")[0]
    default_directory = project.root / "runs" / f"{pair_name}-{group.name}-seed-{spec.seed}-{spec.key[:6]}"
    output_directory = (output_directory or default_directory).resolve()
    with write_atomically(output_directory) as temporary_directory:
        cached_run.copy_to(temporary_directory, name=group.name)
    return Run(output_directory)
