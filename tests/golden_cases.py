"""Deterministic computations whose results are stored in `tests/golden/values`, one for each versioned component."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import synthetic_corpora
from safetensors.numpy import load_file, save_file
from tiny_models import FAMILIES, create_encoder
from training_helpers import train_run

import otnn
from otnn.core.labels import LabelSchema
from otnn.corpora.splits import select_source_rows, split_target
from otnn.corpora.transfer_data import TransferData
from otnn.encoder.device import resolve_device_config
from otnn.encoder.encoder import Encoder
from otnn.inference.windows import aggregate_logits, fit_windowing, split_into_windows
from otnn.methods.catalog import METHODS
from otnn.storage import versions
from otnn.storage.hashing import hash_values
from otnn.text.normalization import hash_texts
from otnn.text.preprocessing import STYLES, TextPreprocessor

RAW_TEXTS = [
    "RT @Some_User: You won't BELIEVE this &amp;amp; that https://example.org/a?b=1 #NotMyProblem",
    "sh*t happens, a$$ \U0001f602\U0001f602 it's 10 o'clock and 1,234.5 more",
    "  Café ｆｕｌｌ   width\tand\nlines www.example.org/x ",
    "@frequent says 10 things, they're #sorrynotsorry",
    "",
    "y0u 4re 𝐚𝐧 іdіоt\u200b, mp3 \U0001f44d\U0001f44d",
]
SCORED_TEXTS = ["idiot loser w1 w2", "lovely thanks w3", "kind clown w7 w8 w9 unseen", "", "w5 " * 200]
METHOD_OVERRIDES = {
    "train.epochs": 2,
    "train.batch_size": 32,
    "train.learning_rate": 1e-3,
    "source_stage.learning_rate": 1e-3,
    "source_stage.max_steps": 4,
    "ce_knn.k": 3,
    "ce_knn.queries": 32,
    "cnn.width": 16,
    "cnn.filters": 8,
    "pretrand.units": 8,
    "pretrand.head_start": 1,
    "neighbors.grid": [3, 10],
}


def create_seeded_encoder(directory, family="bert"):
    """Save a tiny encoder whose weights come from NumPy, so that no library's initializer affects them."""
    weights_path = create_encoder(directory, family, synthetic_corpora.WORDS, width=16) / "model.safetensors"
    weights = {}
    for name, value in load_file(weights_path).items():
        noise = 0.1 * np.random.default_rng(zlib.crc32(name.encode())).normal(size=value.shape)
        is_norm_scale = "norm" in name.lower() and name.endswith("weight")
        weights[name] = (noise + is_norm_scale).astype(np.float32)
    save_file(weights, weights_path, {"format": "pt"})
    return directory


def compute_preprocessing_values(directory):
    training_texts = RAW_TEXTS + ["@frequent 10"] * 5
    values = {style: TextPreprocessor.fit(style, training_texts)(RAW_TEXTS) for style in STYLES}
    return values | {"text_hashes": hash_texts(RAW_TEXTS)} | compute_window_values()


def compute_window_values():
    logits = np.random.default_rng(0).normal(size=(20, 3))
    windowing = fit_windowing(logits, [1, 2], 128)
    text = " ".join(f"w{index}" + "." * (index in (2, 9, 20, 97)) for index in range(100))
    token_offsets = np.array([match.span() for match in re.finditer(r"\w+|\S", text)])
    return {
        "windowing": windowing.to_dict(),
        "windows": split_into_windows(text, token_offsets, windowing),
        "aggregated_logits": aggregate_logits(logits, windowing).tolist(),
    }


def compute_encoder_values(directory):
    values = {}
    for family in FAMILIES:
        encoder_directory = create_seeded_encoder(directory / family, family)
        for pooling in ("cls", "mean"):
            encoder = Encoder.load(
                encoder_directory, pooling=pooling, max_length=32, device_config=resolve_device_config("cpu", "fp32")
            )
            tokens = encoder.tokenize(SCORED_TEXTS)
            values[f"{family}-{pooling}"] = encoder.embed(tokens)[:, :4].tolist()
    return values | {"token_ids": tokens.ids.tolist()}


def compute_split_values(directory):
    user_corpus = synthetic_corpora.create_corpus("small", 200, 2)
    corpora = {
        "user": user_corpus,
        "ethos": replace(user_corpus, name="ethos", is_user_corpus=False),
        "waseem": replace(user_corpus, name="waseem", is_user_corpus=False),
    }
    values = {}
    for name, corpus in corpora.items():
        values[f"{name}-source"] = hash_values(select_source_rows(corpus)["id"].tolist())
        for size, seed in ((None, 0), (50, 3)):
            split = split_target(corpus, size, seed)
            subsets = (split.train, split.validation, split.test)
            values[f"{name}-{size}-{seed}"] = [hash_values(rows["id"].tolist()) for rows in subsets]
    source_labels = LabelSchema(("hate", "offensive", "neither"), ("hate", "offensive"))
    return values | {"label_mapping": source_labels.map_classes_to(user_corpus.labels)}


def compute_run_values(directory, method_name, data, overrides):
    encoder = create_seeded_encoder(directory / "encoder")
    run = train_run(directory, encoder, method_name, data, METHOD_OVERRIDES | overrides)
    model = otnn.load(run.model_directory, "cpu", "fp32")
    history = run.read_history()
    return {
        "losses": {name: history[name].dropna().tolist() for name in history if name.endswith("loss")},
        "logits": model.scorer.score(SCORED_TEXTS).logits.tolist(),
        "probabilities": model.predict_proba(SCORED_TEXTS).tolist(),
        "threshold": model.decision.threshold,
    }


def compute_method_values(method_name, directory):
    source = synthetic_corpora.create_corpus("big", 120, 1, noise=0.3, shares=(2, 1))
    flags = {word: source.rows["text"].str.contains(word).astype(int) for word in ("idiot", "loser")}
    source = replace(source, rows=source.rows.assign(**flags), flags=tuple(flags))
    data = TransferData.split(
        source, synthetic_corpora.create_corpus("small", 120, 2, noise=0.3, shares=(2, 1)), None, 0
    )
    # `auto` covers the mean of the folds, so `auto-best` covers the refit.
    overrides = {"split.out_of_fold": False} if method_name == "auto-best" else {}
    return compute_run_values(directory, method_name, data, overrides)


def compute_trainer_values(directory):
    """Cover the trainer options that the methods' defaults leave off, on three classes."""
    overrides = {
        "train.clip": 0.5,
        "train.weight_decay": 0.1,
        "train.decay": False,
        "train.warmup": 0.3,
        "train.freeze": 1,
        "train.pooling": "cls",
        "train.select": "loss",
        "train.max_steps": 7,
        "source_stage.holdout": 0.2,
    }
    return compute_run_values(
        directory,
        "seq-ft",
        synthetic_corpora.create_transfer_data(tuple(synthetic_corpora.CLASS_WORDS), noise=0.3),
        overrides,
    )


@dataclass(frozen=True)
class GoldenCase:
    compute_values: Callable
    component_names: tuple[str, ...]
    """The components of `otnn.storage.versions` that the values depend on."""
    method_name: str | None = None
    tolerance: float = 2e-4

    def get_versions(self):
        component_versions = {name: getattr(versions, f"{name.upper()}_VERSION") for name in self.component_names}
        return component_versions | ({"method": METHODS[self.method_name].version} if self.method_name else {})


ALL_COMPONENTS = ("preprocessing", "splits", "encoder", "trainer")
CASES = {
    "preprocessing": GoldenCase(compute_preprocessing_values, ("preprocessing",)),
    "splits": GoldenCase(compute_split_values, ("preprocessing", "splits")),
    "encoder": GoldenCase(compute_encoder_values, ("encoder",)),
    "trainer": GoldenCase(compute_trainer_values, ALL_COMPONENTS, "seq-ft"),
}
for name, method in METHODS.items():
    case = GoldenCase(partial(compute_method_values, name), ALL_COMPONENTS, name)
    # L-BFGS stops up to 0.01 from the optimal coefficients, at a point that depends on rounding.
    CASES[f"method-{name}"] = replace(case, tolerance=3e-3) if method.module_name in ("auto", "probe") else case
