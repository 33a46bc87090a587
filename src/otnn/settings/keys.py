"""Settings as dotted keys: validation, overrides and subsets."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from otnn.errors import OtnnError, build_unknown_name_error
from otnn.settings.fields import SettingsSection
from otnn.settings.schema import MethodEntry, Pair, SearchRange, Settings

SECTIONS = frozenset(
    name for name, field in Settings.model_fields.items() if isinstance(field.default, SettingsSection)
)
RUN_SETTINGS = (
    *("cleaning", "long_texts", "split", "train", "source_stage", "auto", "neighbors"),
    *("ot", "ce_knn", "pretrand", "cnn", "custom", "decision"),
)
"""The settings that can change the result of one run. The others select and schedule runs."""
PARAMETER_PREFIX = "custom."
"""The prefix of the settings that a project's method declares, which `DEFAULTS` does not list."""


def flatten_settings(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Convert `{"ot": {"k": 5}}` to `{"ot.k": 5}`. A setting's value is not flattened, even if it is a mapping."""
    values = {}
    for name, value in tree.items():
        if name in SECTIONS and isinstance(value, Mapping):
            values.update({f"{name}.{key}": item for key, item in value.items()})
        else:
            values[str(name)] = value
    return values


def dump_settings(settings: Settings) -> dict[str, Any]:
    return flatten_settings(settings.model_dump(mode="json"))


DEFAULTS = dump_settings(Settings())


def matches_prefix(prefixes: Iterable[str], key: str) -> bool:
    """Return whether `key` is one of `prefixes`, or is in a section that is."""
    return any(key == prefix or key.startswith(f"{prefix}.") for prefix in prefixes)


def validate_settings(values: Mapping[str, Any]) -> Settings:
    """Build typed settings from dotted keys, with defaults for omitted ones.

    Raises:
        OtnnError: A key is unknown or a value is invalid.
    """
    tree: dict[str, Any] = {}
    for key, value in flatten_settings(values).items():
        if key in SECTIONS:
            raise OtnnError(f"Invalid setting {key}: it is a section, so name the settings inside it.")
        _require_known_key(key)
        section, _, name = key.rpartition(".")
        parent = tree.setdefault(section, {}) if section else tree
        parent[name] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise _convert_validation_error(error) from None


def override_settings(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    return validate_settings(dump_settings(settings) | flatten_settings(changes))


def require_run_settings(keys: Iterable[str], location: str) -> None:
    """Require that `keys` are in `RUN_SETTINGS`. `location` names their origin in the error message."""
    for key in keys:
        _require_known_key(key)
        if not matches_prefix(RUN_SETTINGS, key):
            raise OtnnError(f"{location} cannot hold {key}, which is not a setting of a single run.")


def _require_known_key(key: str) -> None:
    is_parameter = key.startswith(PARAMETER_PREFIX) and key.removeprefix(PARAMETER_PREFIX).isidentifier()
    if key not in DEFAULTS and not is_parameter:
        raise _build_unknown_key_error(key)


def _build_unknown_key_error(key: str) -> OtnnError:
    section, _, name = key.rpartition(".")
    keys_with_name = [known_key for known_key in DEFAULTS if known_key.endswith(f".{name}")]
    if len(keys_with_name) == 1:
        return OtnnError(f"Unknown setting '{key}'. Did you mean '{keys_with_name[0]}'?")
    keys_in_section = [known_key for known_key in DEFAULTS if matches_prefix([section], known_key)]
    return build_unknown_name_error("setting", key, keys_in_section or DEFAULTS)


def _convert_validation_error(error: ValidationError) -> OtnnError:
    """Describe pydantic's first error in one line, in the terms of `params.yaml`."""
    details = error.errors()[0]
    path = [str(segment) for segment in details["loc"]]
    if details["type"] == "extra_forbidden":
        item_types: dict[str, type[SettingsSection]] = {"methods": MethodEntry, "tune": SearchRange}
        field_names = item_types.get(path[0], Pair).model_fields
        return build_unknown_name_error(f"key in {'.'.join(path[:-1])}", path[-1], field_names)

    # The location of an error in a union also has the name of the member type.
    key = ".".join(segment for segment in path if "[" not in segment and segment != "constrained-int")
    subject = f"Invalid setting {key}" if key else "Invalid setting"
    reason = details["msg"].removeprefix("Value error, ")
    reason = reason.replace("a valid tuple", "a list").replace("Tuple", "List")
    reason = reason[0].lower() + reason[1:]
    if details["type"] not in {"value_error", "missing"}:
        reason += f" (got {details['input']!r})"
    return OtnnError(f"{subject}: {reason}.")
