"""The methods by name, and the settings that each reads. Importing this loads no numerical library."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from otnn.errors import OtnnError, build_unknown_name_error
from otnn.methods.method_file import MethodFile, convert_parameter_value, parse_method_file
from otnn.settings.keys import PARAMETER_PREFIX, RUN_SETTINGS, dump_settings, matches_prefix, validate_settings
from otnn.settings.schema import MPNET, Settings
from otnn.storage.hashing import hash_values

_METHOD_SECTIONS = ("auto", "ot", "ce_knn", "pretrand", "cnn")
"""The sections that only a method's own code reads, unlike those that `Task` reads for every method."""


@dataclass(frozen=True)
class MethodSpec:
    name: str
    module_name: str
    """The module in `otnn.methods` that defines `fit`; empty for a project's own method."""
    version: int
    """Increment it whenever the method's results change; the golden tests fail until you do."""
    setting_keys: tuple[str, ...]
    """The settings and sections that it reads. It sees the defaults of all others, so they cannot change a run."""
    needs_source: bool = True
    """If false, it may still read one: see `reads_source`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments of `fit`."""
    default_overrides: Mapping[str, Any] = field(default_factory=dict)
    """Settings that are part of the method, unless its entry in `methods` sets them."""
    family: str = ""
    """Variants of one family compete for one registered version."""
    has_cheap_folds: bool = False
    """Whether cross-validation at most doubles its time, so that `split.out_of_fold: auto` applies."""
    source_code: str | None = None
    """The file of a method that is defined in the user's project."""

    def resolve_settings(self, settings: Settings, overrides: Mapping[str, Any]) -> Settings:
        """Return the settings of one run: those that it reads, and defaults for the rest."""
        merged_values = (
            self.parameter_defaults | dump_settings(settings) | dict(self.default_overrides) | dict(overrides)
        )
        values = dump_settings(validate_settings(merged_values))
        values["neighbors.encoder"] = values["neighbors.encoder"] or values["train.encoder"]
        for key, default in self.parameter_defaults.items():
            values[key] = convert_parameter_value(key, values[key], default)
        return validate_settings(self.select_values(values))

    @property
    def parameter_defaults(self) -> dict[str, Any]:
        """The settings that a project's method declares as keyword parameters of `fit`, by dotted key."""
        defaults = self._parse_file().parameter_defaults
        return {PARAMETER_PREFIX + name: value for name, value in defaults.items()}

    def reads_source(self, settings: Settings) -> bool:
        return self.needs_source or (self.reads_setting("auto.source_share") and settings.auto.source_share > 0)

    def reads_setting(self, key: str) -> bool:
        if key.startswith(PARAMETER_PREFIX):
            return key in self.parameter_defaults
        if key == "long_texts":
            return self.reads_setting("train.encoder") or self.reads_setting("neighbors.encoder")
        shared_keys = ("split",) if self.name == "constant" else ("split", "cleaning", "decision")
        return matches_prefix((*shared_keys, *self.setting_keys), key)

    def uses_setting(self, key: str) -> bool:
        """Return whether a study should search `key`.

        A project's method may read any setting. It uses one of `_METHOD_SECTIONS` only if its file has the section
        and the setting as attribute names, or imports the module of a built-in method that reads it.
        """
        if self.source_code is None or not matches_prefix(_METHOD_SECTIONS, key):
            return self.reads_setting(key)
        method_file = self._parse_file()
        return method_file.attribute_names.issuperset(key.replace(".lambda", ".lam").split(".")) or any(
            f"otnn.methods.{method.module_name}" in method_file.imported_names and method.reads_setting(key)
            for method in METHODS.values()
        )

    def select_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the items of `values`, by dotted key, that it reads."""
        return {key: value for key, value in values.items() if self.reads_setting(key)}

    def get_encoder_names(self, settings: Settings) -> set[str]:
        values = self.select_values(dump_settings(settings))
        return {values[key] for key in ("train.encoder", "neighbors.encoder") if key in values}

    @property
    def key(self) -> str:
        """Its part of a cache key: the version of a built-in method, or the source code of a project's own."""
        return hash_values(self.name, self.version, self.options, self.source_code)

    def load_fit_function(self) -> Callable[..., Any]:
        if self.source_code is None:
            return import_module(f"otnn.methods.{self.module_name}").fit
        module = ModuleType(f"methods.{self.name}")
        exec(compile(self.source_code, f"methods/{self.name}.py", "exec", dont_inherit=True), vars(module))
        if not hasattr(module, "fit"):
            raise OtnnError(f"methods/{self.name}.py must define fit(task).")
        return module.fit

    def get_fit_arguments(self, settings: Settings) -> dict[str, Any]:
        """Return the keyword arguments of `fit`. `settings` must come from `resolve_settings`."""
        return dict(self.options) | settings.custom.model_dump()

    def _parse_file(self) -> MethodFile:
        return parse_method_file(self.source_code or "", f"methods/{self.name}.py")


# The methods of one module share its version.
_AUTO_VERSION = 3
_TRANSPORT_VERSION = 1
_SEQUENTIAL_VERSION = 2
_KNN_VERSION = 1

_EMBEDDING_KEYS = ("neighbors.encoder", "train.device", "train.precision")
_PLAN_KEYS = (*_EMBEDDING_KEYS, "ot.alpha", "ot.beta", "ot.epsilon", "ot.lambda", "ot.without")
_TWO_STAGE_KEYS = ("train", "source_stage")
_KNN_KEYS = (*_EMBEDDING_KEYS, "neighbors.grid")
_CNN_TRAIN_KEYS = (
    *("train.max_length", "train.batch_size", "train.epochs", "train.max_steps", "train.warmup", "train.decay"),
    *("train.weight_decay", "train.clip", "train.class_weights", "train.select", "train.device"),
)
_AUTO_BEST_OVERRIDES = {
    "train.encoder": MPNET,
    "train.learning_rate": 5e-5,
    "train.freeze": 4,
    "source_stage.learning_rate": 4e-5,
}
_ALBERT_DA_OVERRIDES = {"cleaning": "albert-paper", "train.class_weights": True, "train.select": "loss"}


def _define_transport_method(name: str, *, preselect: bool, transport: str | None, source_loss: bool) -> MethodSpec:
    keys = ["train", "ot.theta_t", "ot.theta_s" if source_loss else "ot.skip_mass"]
    if transport:
        keys += _PLAN_KEYS
    if preselect or transport == "neighbors":
        keys += (*_EMBEDDING_KEYS, "ot.k")
    options = {"preselect": preselect, "transport": transport, "source_loss": source_loss}
    family = "otnn" if transport == "neighbors" else ""
    return MethodSpec(name, "transport", _TRANSPORT_VERSION, tuple(keys), options=options, family=family)


def _define_auto_method(
    name: str, *, transport: bool = False, overrides: Mapping[str, Any] | None = None
) -> MethodSpec:
    transport_keys = (*_PLAN_KEYS, "ot.k", "ot.theta_t", "ot.skip_mass") if transport else ()
    return MethodSpec(
        name,
        "auto",
        _AUTO_VERSION,
        (*_TWO_STAGE_KEYS, "auto", *transport_keys),
        needs_source=transport,
        options={"transport": transport},
        default_overrides=overrides or {},
        family="auto",
        has_cheap_folds=True,
    )


_BUILTIN_METHODS = (
    _define_auto_method("auto"),
    _define_auto_method("auto-best", overrides=_AUTO_BEST_OVERRIDES),
    _define_auto_method("auto-otnn", transport=True),
    _define_transport_method("otnn", preselect=False, transport="neighbors", source_loss=False),
    _define_transport_method("otnn-preselect", preselect=True, transport="neighbors", source_loss=False),
    _define_transport_method("otnn-sloss", preselect=False, transport="neighbors", source_loss=True),
    _define_transport_method("otnn-preselect-sloss", preselect=True, transport="neighbors", source_loss=True),
    _define_transport_method("ot", preselect=False, transport="all", source_loss=True),
    _define_transport_method("mixed-ft", preselect=False, transport=None, source_loss=True),
    _define_transport_method("knn-ft", preselect=True, transport=None, source_loss=True),
    MethodSpec("target-ft", "fine_tune", 1, ("train",), needs_source=False),
    MethodSpec("seq-ft", "sequential", _SEQUENTIAL_VERSION, _TWO_STAGE_KEYS),
    MethodSpec(
        "albert-da",
        "sequential",
        _SEQUENTIAL_VERSION,
        (*_TWO_STAGE_KEYS, "auto.threshold"),
        options={"use_source_labels": True, "selects_threshold": True},
        default_overrides=_ALBERT_DA_OVERRIDES,
    ),
    MethodSpec("pretrand", "pretrand", 1, (*_TWO_STAGE_KEYS, "pretrand")),
    MethodSpec("ce-knn", "ce_knn", 1, (*_TWO_STAGE_KEYS, *_EMBEDDING_KEYS, "ce_knn")),
    MethodSpec("knn", "knn", _KNN_VERSION, _KNN_KEYS, options={"is_weighted": False}),
    MethodSpec("weighted-knn", "knn", _KNN_VERSION, _KNN_KEYS, options={"is_weighted": True}),
    MethodSpec(
        "probe", "probe", 2, (*_EMBEDDING_KEYS, "train.class_weights"), needs_source=False, has_cheap_folds=True
    ),
    MethodSpec("svm", "svm", 2, ("train.class_weights",), needs_source=False, has_cheap_folds=True),
    MethodSpec("cnn", "cnn", 1, (*_CNN_TRAIN_KEYS, "cnn"), needs_source=False),
    MethodSpec("constant", "constant", 2, (), needs_source=False, has_cheap_folds=True),
)
METHODS = {method.name: method for method in _BUILTIN_METHODS}


def find_method(name: str, project_directory: Path | None = None) -> MethodSpec:
    """Return a built-in method, or the one in the project's `methods/NAME.py`."""
    if name in METHODS:
        return METHODS[name]
    project_methods = list_project_methods(project_directory) if project_directory else {}
    if name not in project_methods:
        raise build_unknown_name_error("method", name, [*METHODS, *project_methods])
    source_code = project_methods[name].read_text(encoding="utf-8")
    # It may call `after_source`, so it has that module's version.
    return MethodSpec(name, "", _SEQUENTIAL_VERSION, RUN_SETTINGS, source_code=source_code)


def list_project_methods(project_directory: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(project_directory.glob("methods/*.py"))}
