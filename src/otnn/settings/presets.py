"""The presets, each as overrides of the default settings."""

from typing import Any

from otnn.errors import build_unknown_name_error
from otnn.settings.keys import DEFAULTS
from otnn.settings.schema import MPNET, OTNN_VARIANTS, PAPER_KS

BERT = "google-bert/bert-base-uncased"
ALBERT_BASE = "albert/albert-base-v2"


def _parse_pairs(*pairs: str) -> list[dict[str, str]]:
    """Parse strings of the form "SOURCE TARGET"."""
    return [{"source": source, "target": target} for source, target in map(str.split, pairs)]


def _create_entry(name: str, method: str, overrides: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "method": method, "set": overrides}


def _create_paper_entries(overrides: dict[str, dict[str, Any]]) -> list[Any]:
    """Return the methods of Table 2 in Bose et al., then `probe` and `constant`. `overrides` is by method name."""
    baselines = ["target-ft", "seq-ft", "mixed-ft", "knn-ft", "knn", "weighted-knn", "ce-knn", "pretrand", "ot"]
    names = [*baselines, *OTNN_VARIANTS, "probe", "constant"]
    return [_create_entry(name, name, overrides[name]) if name in overrides else name for name in names]


_DEMO_ALBERT = {
    "train.encoder": ALBERT_BASE,
    "train.pooling": "cls",
    "train.batch_size": 16,
    "train.max_steps": 30,
    "train.learning_rate": 3e-5,
    "source_stage.max_steps": 20,
    "source_stage.learning_rate": 3e-5,
}
_DEMO = {
    "methods": [
        _create_entry("auto", "auto", {"source_stage.max_steps": 20}),
        "otnn",
        "target-ft",
        _create_entry("albert-da", "albert-da", _DEMO_ALBERT),
        "constant",
    ],
    "train.max_steps": 60,
    "tune.trials": 4,
    "tune.methods": ["otnn"],
}
_OWN = {
    "train.select": "macro_f1",
    "tune.trials": 4,
    "tune.methods": list(OTNN_VARIANTS),
}
_SIX_PAIRS = {
    "pairs": _parse_pairs(
        "vidgen waseem", "ethos waseem", "waseem vidgen", "ethos vidgen", "vidgen ethos", "waseem ethos"
    ),
    "cleaning": "otnn-paper",
    "split.size": 500,
}
_CPU = _SIX_PAIRS | {
    "methods": _create_paper_entries({"ce-knn": {"ce_knn.queries": 8, "source_stage.max_steps": 100}}),
    "seeds": [0, 1, 2],
    "train.max_steps": 100,
    "tune.trials": 6,
    "analyses.pairs": _parse_pairs("ethos vidgen", "waseem ethos"),
}
_GPU = _SIX_PAIRS | {
    "methods": _create_paper_entries({"ce-knn": {"source_stage.epochs": 1}}),
    "seeds": [0, 1, 2, 3, 4],
    "train.encoder": BERT,
    "train.pooling": "cls",
    "train.max_steps": None,
    "train.learning_rate": 5e-5,
    "train.warmup": 0.0,
    "train.decay": False,
    "train.class_weights": False,
    "source_stage.epochs": 10,
    "source_stage.max_steps": None,
    "source_stage.learning_rate": 5e-5,
    "neighbors.encoder": MPNET,
    "tune.trials": 30,
}
_PAPER = _GPU | {
    "ot.skip_mass": 0.0,
    "tune.trials": len(PAPER_KS),
    "tune.objective": "f1",
    "tune.prune": False,
    "tune.confidence": 0.0,
    "tune.space": {"ot.k": {"choices": list(PAPER_KS)}},
    "analyses.voting": True,
    "analyses.examples": 1,
    "analyses.ablation": True,
    "analyses.label_counts": [300, 500, 700, 900],
    "analyses.ce_knn_ks": [10, 20, 30, 40, 50],
}
_CNN_OVERRIDES = {"train.class_weights": False, "train.warmup": 0.0, "train.decay": False, "train.weight_decay": 0.0}
_OLID = {
    "pairs": _parse_pairs("toxcom olid-a", "toxcom olid-b", "toxcom olid-c"),
    "methods": [
        _create_entry("svm", "svm", {"train.class_weights": False}),
        _create_entry("cnn-up", "cnn", _CNN_OVERRIDES | {"cleaning": "none"}),
        _create_entry("cnn", "cnn", _CNN_OVERRIDES),
        _create_entry("cnn-cw", "cnn", _CNN_OVERRIDES | {"train.class_weights": True}),
        _create_entry("bert", "target-ft", {"train.encoder": BERT, "train.max_length": 32}),
        _create_entry("albert", "target-ft", {}),
        _create_entry("albert-da", "albert-da", {"auto.threshold": None}),
        "constant",
    ],
    "cleaning": "albert-paper",
    "train.encoder": "albert/albert-large-v2",
    "train.pooling": "cls",
    "train.max_length": 64,
    "train.drop_overlong": True,
    "train.epochs": 3,
    "train.max_steps": None,
    "train.learning_rate": 2e-5,
    "train.weight_decay": 0.01,
    "train.clip": 1.0,
    "train.select": "loss",
    "source_stage.epochs": 3,
    "source_stage.max_steps": None,
    "source_stage.learning_rate": 1.5e-5,
    "source_stage.holdout": 0.1,
    "tune.trials": 0,
}
_OLID_CPU = _OLID | {
    "train.encoder": ALBERT_BASE,
    "train.max_steps": 400,
    "source_stage.epochs": 1,
    "source_stage.max_steps": 400,
    "source_stage.holdout": 0.0,
}

PRESETS: dict[str, dict[str, Any]] = {
    "demo": _DEMO,
    "own": _OWN,
    "cpu": _CPU,
    "gpu": _GPU,
    "paper": _PAPER,
    "olid": _OLID,
    "olid-cpu": _OLID_CPU,
}


def get_preset_values(name: str) -> dict[str, Any]:
    """Return every setting of the preset `name`, by dotted key."""
    if name not in PRESETS:
        raise build_unknown_name_error("preset", name, PRESETS)
    return DEFAULTS | PRESETS[name] | {"preset": name}
