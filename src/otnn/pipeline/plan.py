"""Expansion of the settings into groups of runs. Importing this loads neither pandas nor torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from otnn.base.record import BASE_NAME, pin_base_encoder
from otnn.corpora.catalog import BUILTIN_CORPORA
from otnn.methods.catalog import MethodSpec, find_method
from otnn.papers.variants import RunVariant, list_analysis_variants
from otnn.pipeline.base_fallback import add_fallback_pairs
from otnn.project.paths import Project
from otnn.project.validation import validate_experiment
from otnn.runs.index import Role
from otnn.settings.keys import flatten_settings, override_settings
from otnn.settings.params import read_params
from otnn.settings.schema import MethodEntry, Pair, SearchRange, Settings, SplitSettings, split_source_names
from otnn.storage.hashing import hash_values


@dataclass(frozen=True)
class RunGroup:
    """The runs of one pair and one entry of `methods`, which differ only in their seed."""

    pair: Pair
    entry: MethodEntry
    method: MethodSpec
    settings: Settings
    """The settings of the experiment, before `resolve_settings`."""
    role: Role = "main"
    name_suffix: str = ""
    varied_settings: Mapping[str, Any] = field(default_factory=dict)
    """The settings in which an analysis's runs differ from the entry's."""

    @property
    def name(self) -> str:
        return self.entry.name + self.name_suffix

    @property
    def path(self) -> str:
        """Its directory relative to `build/runs` and `build/tune`."""
        return f"{self.pair}/{self.name}"

    def resolve_settings(self, tuned_values: Mapping[str, Any] | None = None) -> Settings:
        """Return the settings of its runs. `varied_settings` override `tuned_values`, which override the entry."""
        overrides = {**flatten_settings(self.entry.set), **(tuned_values or {}), **self.varied_settings}
        settings = self.method.resolve_settings(self.settings, overrides)
        return (
            pin_base_encoder(settings) if self.pair.source == BASE_NAME and self.method.family == "auto" else settings
        )

    @property
    def split_path(self) -> str:
        """The directory of its rows, relative to `build/splits`."""
        return format_split_path(str(self.pair), self.resolve_settings().split)

    @property
    def search_space(self) -> dict[str, SearchRange]:
        """The ranges of the settings that the method reads and its entry does not set."""
        fixed_keys = flatten_settings(self.entry.set)
        return {
            key: search_range
            for key, search_range in self.settings.tune.space.items()
            if self.method.uses_setting(key) and key not in fixed_keys
        }

    @property
    def is_tuned(self) -> bool:
        """Whether the tune stage runs a study for it."""
        tune = self.settings.tune
        is_builtin = self.method.source_code is None
        is_selected = is_builtin if tune.methods is None else self.entry.name in tune.methods
        return self.role == "main" and is_selected and tune.trials > 0 and bool(self.search_space)

    @property
    def reads_source(self) -> bool:
        return bool(self.pair.source) and self.method.reads_source(self.resolve_settings())

    @property
    def family(self) -> str:
        """The family in which it competes for registration; empty if it is not a candidate."""
        candidate_names = self.settings.registry.methods
        if candidate_names is None:
            is_candidate = self.method.name != "constant" and not self._has_unloggable_model
        else:
            is_candidate = self.entry.name in candidate_names or self.method.name in candidate_names
        if self.role != "main" or not is_candidate:
            return ""
        return self.method.family or self.method.name

    @property
    def _has_unloggable_model(self) -> bool:
        """Whether its model contains the texts of a user's source, which `registry.texts` keeps out of MLflow."""
        has_user_source = any(name not in BUILTIN_CORPORA for name in split_source_names(self.pair.source))
        return self.method.name == "ce-knn" and has_user_source and not self.settings.registry.texts

    @property
    def neighbor_search_key(self) -> str | None:
        """Equal for groups that search the same embeddings; None unless it is a built-in method that searches."""
        method = self.method
        if not method.needs_source or not method.reads_setting("neighbors.encoder") or method.source_code is not None:
            return None
        settings = self.resolve_settings()
        embedding_hash = hash_values(settings.neighbors.encoder, settings.cleaning, settings.train.precision)
        return f"{self.split_path}-{settings.cleaning}-{embedding_hash[:6]}"


def format_split_path(pair_name: str, split: SplitSettings) -> str:
    return f"{pair_name}/{split.size or 'all'}-rows-seed-{split.seed}"


def load_settings(project: Project, overrides: Mapping[str, Any] | None = None) -> Settings:
    """Read `params.yaml`, apply `overrides` (by dotted key) and validate the result."""
    settings = override_settings(read_params(project.params_path), overrides or {})
    validate_experiment(settings, project.root)
    return add_fallback_pairs(project, settings)


def find_entry(settings: Settings, name: str) -> MethodEntry:
    """Return the entry of `methods` called `name`, or else an entry for the method of that name."""
    for entry in settings.methods:
        if entry.name == name:
            return entry
    return MethodEntry.model_construct(name=name, method=name)


def plan_run_groups(project: Project, settings: Settings) -> list[RunGroup]:
    """Return, for each pair, the group of each entry of `methods` and then those that the analyses add."""
    entry_names = [entry.name for entry in settings.methods]
    groups = []
    for pair in settings.pairs:
        variants = [*map(RunVariant, entry_names), *list_analysis_variants(settings.analyses, pair, entry_names)]
        groups += [_create_group(pair, variant, settings, project.root) for variant in variants]
    return groups


def list_runnable_groups(project: Project, settings: Settings) -> list[RunGroup]:
    """Return the planned groups for which the splits stage has written rows."""
    splits_directory = project.build_directory / "splits"
    return [group for group in plan_run_groups(project, settings) if (splits_directory / group.split_path).is_dir()]


def _create_group(pair: Pair, variant: RunVariant, settings: Settings, project_root: Path) -> RunGroup:
    entry = find_entry(settings, variant.base_name)
    method = find_method(entry.method, project_root)
    return RunGroup(pair, entry, method, settings, variant.role, variant.name_suffix, variant.varied_settings)
