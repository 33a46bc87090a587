"""The runs that the papers' analyses add to an experiment, and the OLID cascade's entry in the run index."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from otnn.corpora.catalog import OLID_LEVELS
from otnn.runs.directory import Run
from otnn.runs.index import Role, RunIndex, RunIndexEntry
from otnn.settings.schema import AnalysesSettings, Pair

OLID_JOINT_TARGET = "olid"
"""The corpus whose five classes combine the three OLID levels."""

_ABLATED_METHODS = ("otnn-sloss", "otnn-preselect-sloss")
_ABLATED_TERMS = ("distance", "label")


@dataclass(frozen=True)
class RunVariant:
    """An entry of `methods`, or a method, with the settings that an analysis varies."""

    base_name: str
    role: Role = "main"
    name_suffix: str = ""
    varied_settings: Mapping[str, Any] = field(default_factory=dict)


def list_analysis_variants(analyses: AnalysesSettings, pair: Pair, entry_names: Collection[str]) -> list[RunVariant]:
    """Return the variants that `analyses` adds for `pair`, given the names that `methods` already lists."""
    if analyses.pairs is not None and pair not in analyses.pairs:
        return []
    variants = _list_ablation_variants(entry_names) if analyses.ablation else []
    for label_count in analyses.label_counts:
        for name in analyses.label_count_methods:
            variants.append(RunVariant(name, "label-count", f"-{label_count}-labels", {"split.size": label_count}))
    for k in analyses.ce_knn_ks:
        variants.append(RunVariant("ce-knn", "ce-knn-k", f"-k{k}", {"ce_knn.k": k}))
    return variants


def _list_ablation_variants(entry_names: Collection[str]) -> list[RunVariant]:
    variants = []
    for name in _ABLATED_METHODS:
        if name not in entry_names:  # The complete method is the ablation's baseline.
            variants.append(RunVariant(name))
        for term in _ABLATED_TERMS:
            variants.append(RunVariant(name, "ablation", f"-without-{term}", {"ot.without": term}))
    return variants


def needs_olid_cascade(targets: Collection[str]) -> bool:
    """Return whether `targets` has all three OLID levels, so that `OLID_JOINT_TARGET` needs a split."""
    return all(level in targets for level in OLID_LEVELS)


def select_cascade_levels(index: RunIndex) -> list[Run] | None:
    """Return the best candidate of each OLID level, or None if a level has none."""
    rankings = [index.rank_candidates(level) for level in OLID_LEVELS]
    return [ranking[0] for ranking in rankings] if all(rankings) else None


def create_cascade_entry(level_runs: list[Run], split_path: str) -> RunIndexEntry:
    """Return the index entry of the cascade of `level_runs`, which is scored on the split at `split_path`."""
    first_record = level_runs[0].record
    return RunIndexEntry(
        source=first_record.source or "levels",
        target=OLID_JOINT_TARGET,
        name="cascade",
        method="cascade",
        seed=first_record.seed,
        base_name="cascade",
        family="cascade",
        split_path=split_path,
    )
