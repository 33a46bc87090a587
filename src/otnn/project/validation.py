"""The checks of settings that depend on a project's methods. None of them loads a numerical library."""

from collections.abc import Iterable
from pathlib import Path

from otnn.errors import OtnnError, build_unknown_name_error
from otnn.methods.catalog import METHODS, MethodSpec, find_method, list_project_methods
from otnn.settings.keys import (
    PARAMETER_PREFIX,
    dump_settings,
    flatten_settings,
    matches_prefix,
    override_settings,
    require_run_settings,
)
from otnn.settings.schema import Settings

_UNTUNABLE_SECTIONS = ("split", "decision")


def validate_experiment(settings: Settings, project_root: Path) -> None:
    """Check that each method in `settings` exists, and that each entry and search range has valid values.

    Raises:
        OtnnError: For the first invalid setting.
    """
    for entry in settings.methods:
        require_run_settings(flatten_settings(entry.set), f"The set of {entry.name}")
        method = find_method(entry.method, project_root)
        _require_declared_parameters(flatten_settings(entry.set), [method])
        method.resolve_settings(settings, flatten_settings(entry.set))
    _validate_method_references(settings, project_root)
    _validate_search_space(settings)
    _validate_parameters(settings, project_root)


def _validate_method_references(settings: Settings, project_root: Path) -> None:
    entry_names = [entry.name for entry in settings.methods]
    known_names = {*METHODS, *list_project_methods(project_root), *entry_names}
    tuned_names = settings.tune.methods or ()
    candidate_names = settings.registry.methods or ()
    for name in (*tuned_names, *candidate_names, *settings.analyses.label_count_methods):
        if name not in known_names:
            raise build_unknown_name_error("method", name, known_names)


def _validate_search_space(settings: Settings) -> None:
    require_run_settings(settings.tune.space, "tune.space")
    for key, search_range in settings.tune.space.items():
        if matches_prefix(_UNTUNABLE_SECTIONS, key):
            raise OtnnError(f"tune.space cannot hold {key}: it would change what the trials are evaluated on.")
        for value in search_range.choices or (search_range.low, search_range.high):
            override_settings(settings, {key: value})


def _validate_parameters(settings: Settings, project_root: Path) -> None:
    """Check the `custom` section and its search ranges against the parameters of the project's methods."""
    keys = [key for key in (*dump_settings(settings), *settings.tune.space) if key.startswith(PARAMETER_PREFIX)]
    if not keys:
        return
    methods = [find_method(name, project_root) for name in list_project_methods(project_root)]
    _require_declared_parameters(keys, methods)
    for method in methods:
        for key in method.parameter_defaults.keys() & settings.tune.space.keys():
            search_range = settings.tune.space[key]
            for value in search_range.choices or (search_range.low, search_range.high):
                method.resolve_settings(settings, {key: value})


def _require_declared_parameters(keys: Iterable[str], methods: list[MethodSpec]) -> None:
    declared_keys = sorted({key for method in methods for key in method.parameter_defaults})
    for key in keys:
        if key.startswith(PARAMETER_PREFIX) and key not in declared_keys:
            raise OtnnError(
                f"Unknown setting '{key}': a project's method declares it as a parameter of fit with a literal "
                f"default. Declared: {', '.join(declared_keys) or 'none'}."
            )
