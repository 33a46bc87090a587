"""The files in `build/inputs`, which decide when DVC reruns each stage.

A stage depends on its file, not on `params.yaml` or on source paths, so the pipeline works wherever otnn is installed.
Stages that lead to training depend on version numbers. Only the report depends on a hash of source files.
"""

from functools import cache, partial
from typing import Any, ClassVar, Self

from pydantic import Field

from otnn.core.labels import LabelSchema
from otnn.encoder.hardware import load_hardware_profile, resolve_device_spec
from otnn.encoder.hub import resolve_encoder
from otnn.papers.variants import OLID_JOINT_TARGET, needs_olid_cascade
from otnn.pipeline.champions import find_champion_directories
from otnn.pipeline.execution import create_profile_loader
from otnn.pipeline.plan import RunGroup, format_split_path
from otnn.project.paths import Project
from otnn.runs.spec import RunSpec
from otnn.settings.schema import AnalysesSettings, Pair, Settings
from otnn.storage import versions
from otnn.storage.files import read_json, write_json
from otnn.storage.records import Record
from otnn.storage.source_hash import hash_source

STAGE_LAYOUT_VERSION = 1
"""Increment it whenever the files that a stage writes in `build/` change. That reruns the stages, but no training."""

_REPORT_SOURCES = ("evaluation", "reporting", "papers", "core", "tabular", "runs/ranking.py", "pipeline/report.py")


class StageInputs(Record):
    """A stage's file. Subclasses declare the keys that the stage reads; the others only make DVC rerun it."""

    STAGE: ClassVar[str]

    @classmethod
    def read(cls, project: Project) -> Self:
        return cls.model_validate(read_json(project.build_directory / "inputs" / f"{cls.STAGE}.json"))


class SplitRequest(Record):
    source: str | None
    target: str
    size: int | None
    seed: int
    is_optional: bool = Field(alias="optional")
    """True if only an analysis needs the split, so that a failure skips its runs and does not stop the pipeline."""


class SplitsInputs(StageInputs):
    STAGE = "splits"

    requests: dict[str, SplitRequest]
    """By split path."""


class TrainInputs(StageInputs):
    STAGE = "train"

    skipped_pairs: dict[str, str] = Field(alias="skipped")
    """The reason, by pair name."""


def plan_splits(groups: list[RunGroup], settings: Settings) -> dict[str, SplitRequest]:
    """Return the splits that `groups` need, by split path."""
    required_paths = {group.split_path for group in groups if group.role == "main"}
    requests = {}
    for group in groups:
        split, path = group.resolve_settings().split, group.split_path
        requests[path] = SplitRequest(
            source=group.pair.source,
            target=group.pair.target,
            size=split.size,
            seed=split.seed,
            is_optional=path not in required_paths,
        )
    if _has_cascade(groups):
        split = settings.split
        requests[format_split_path(OLID_JOINT_TARGET, split)] = SplitRequest(
            source=None, target=OLID_JOINT_TARGET, size=split.size, seed=split.seed, is_optional=False
        )
    return dict(sorted(requests.items()))


def write_stage_inputs(
    project: Project,
    settings: Settings,
    groups: list[RunGroup],
    split_requests: dict[str, SplitRequest],
    skipped_pairs: dict[str, str],
) -> None:
    """Resolve the encoders and devices of `groups`, and write each stage's file. `build/corpora` must be current."""
    configurations = _describe_configurations(project, settings, groups)
    # A split's files omit the mapping, so the stages that train must depend on it directly.
    pairs = dict.fromkeys(group.pair for group in groups)
    class_mappings = {str(pair): _resolve_class_mapping(project, pair) for pair in pairs}
    inputs_by_stage: dict[str, dict[str, Any]] = {
        "splits": {
            **SplitsInputs(requests=split_requests).to_dict(),
            "class_mappings": class_mappings,
            "versions": {"splits": versions.SPLITS_VERSION, "preprocessing": versions.PREPROCESSING_VERSION},
        },
        "neighbors": {
            "searches": _describe_neighbor_searches(project, groups),
            "versions": versions.get_training_versions(),
        },
        "tune": {
            "configurations": {group.path: configurations[group.path] for group in groups if group.is_tuned},
            "searched_keys": {group.path: list(group.search_space) for group in groups if group.is_tuned},
            "class_mappings": class_mappings,
            "settings": settings.tune.model_dump(mode="json"),
            "command_study": _read_command_study_hash(project),
            "versions": {"trial": versions.TRIAL_VERSION},
        },
        "train": {
            **TrainInputs(skipped_pairs=skipped_pairs).to_dict(),
            "configurations": configurations,
            "class_mappings": class_mappings,
            "settings": settings.model_dump(mode="json", include={"seeds", "pairs"}),
            "registry_methods": settings.registry.methods,
            "families": {group.path: group.family for group in groups},
            "needs_learned_embeddings": needs_learned_embeddings(settings.analyses),
            "versions": _get_cascade_versions() if _has_cascade(groups) else {},
        },
        "report": {
            "settings": settings.analyses.model_dump(mode="json"),
            "champions": {
                target: {"key": directory.name, "is_checked_out": directory.is_dir()}
                for target, directory in find_champion_directories(project, settings).items()
            },
            "source_hash": hash_source(*_REPORT_SOURCES),
        },
    }
    for stage, inputs in inputs_by_stage.items():
        write_json(project.build_directory / "inputs" / f"{stage}.json", inputs | {"layout": STAGE_LAYOUT_VERSION})


def needs_learned_embeddings(analyses: AnalysesSettings) -> bool:
    """Return whether the report embeds texts with the trained `otnn` model, which must then keep its weights."""
    return analyses.voting or analyses.examples > 0


def _has_cascade(groups: list[RunGroup]) -> bool:
    return needs_olid_cascade({group.pair.target for group in groups})


def _get_cascade_versions() -> dict[str, int]:
    from otnn.papers.cascade import CASCADE_VERSION  # It imports pandas.

    return {"cascade": CASCADE_VERSION, **versions.get_training_versions()}


def _describe_configurations(project: Project, settings: Settings, groups: list[RunGroup]) -> dict[str, Any]:
    """Return, by group path, the key of everything that decides a run except its rows and its seed."""
    load_profile = create_profile_loader(project, settings)
    configurations = {}
    for group in groups:
        spec = RunSpec.create(group.name, group.method, group.resolve_settings(), 0, project.home, load_profile)
        device = str(spec.device) if spec.device else None
        configurations[group.path] = {"key": spec.configuration_key, "device": device}
    return configurations


def _describe_neighbor_searches(project: Project, groups: list[RunGroup]) -> dict[str, Any]:
    # The neighbors stage runs on this machine even if a scheduler's workers train.
    load_local_profile = cache(partial(load_hardware_profile, project.cache))
    searches = {}
    for group in groups:
        if search_key := group.neighbor_search_key:
            settings = group.resolve_settings()
            encoder = resolve_encoder(settings.sentence_encoder_name, project.home)
            device = resolve_device_spec(settings.train.device, settings.train.precision, load_local_profile)
            searches[search_key] = {"encoder_revision": encoder.revision, "device": str(device)}
    return searches


def _resolve_class_mapping(project: Project, pair: Pair) -> list[int] | None:
    return _read_labels(project, pair.source).map_classes_to(_read_labels(project, pair.target))


def _read_labels(project: Project, corpus_name: str) -> LabelSchema:
    """Read only the parsed corpus's metadata, because `Corpus.load` imports pandas."""
    metadata = read_json(project.build_directory / "corpora" / corpus_name / "corpus.json")
    return LabelSchema.from_dict(metadata["labels"])


def _read_command_study_hash(project: Project) -> str:
    """`otnn tune` writes this file, so that the tune stage picks up the trials that it added."""
    path = project.state_directory / "tuned"
    return path.read_text() if path.exists() else ""
