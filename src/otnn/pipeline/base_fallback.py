"""The source of the entries that cannot start from the base model."""

from pathlib import Path

from otnn.base.record import BASE_NAME, read_base_record
from otnn.methods.catalog import find_method
from otnn.project.paths import Project
from otnn.settings.keys import flatten_settings
from otnn.settings.schema import MethodEntry, Settings

_FALLBACK_SOURCE = "vidgen"


def add_fallback_pairs(project: Project, settings: Settings) -> Settings:
    """Add a pair from vidgen for each pair from base, if an entry needs source texts or has another encoder.

    The pair from base is kept only if some entry starts from it.
    """
    if all(pair.source != BASE_NAME for pair in settings.pairs) or (project.data_directory / BASE_NAME).is_dir():
        return settings
    sources = {_select_source(entry, settings, project.root) for entry in settings.methods} - {None} or {BASE_NAME}
    pairs = [
        pair.model_copy(update={"source": source})
        for pair in settings.pairs
        for source in (sorted(map(str, sources)) if pair.source == BASE_NAME else [pair.source])
        if source != pair.target
    ]
    return settings.model_copy(update={"pairs": tuple(dict.fromkeys(pairs)) or settings.pairs})


def _select_source(entry: MethodEntry, settings: Settings, project_root: Path) -> str | None:
    """Return None for an entry that reads no source."""
    method = find_method(entry.method, project_root)
    run_settings = method.resolve_settings(settings, flatten_settings(entry.set))
    if not method.reads_source(run_settings):
        return None
    can_start_from_base = not method.needs_source and read_base_record().matches_encoder(run_settings.train.encoder)
    return BASE_NAME if can_start_from_base else _FALLBACK_SOURCE
