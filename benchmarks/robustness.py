"""The figures of docs/text.md: `python -m benchmarks.robustness CORPORA WORK`. It reads no test row.

It trains one model on ToxCom, and keeps it in WORK. Its other rows are the development rows.
"""

import argparse
import copy
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

import otnn
from benchmarks.project import LABELED_ROW_COUNT
from otnn.corpora.builtin_readers import read_builtin_corpus
from otnn.corpora.splits import split_target
from otnn.evaluation.robustness import flag_texts, measure_robustness
from otnn.inference.model import Model
from otnn.inference.scorer import ScorerOutput
from otnn.inference.windows import TEMPERATURE_PER_DEVIATION
from otnn.text.preprocessing import TextPreprocessor

_TEMPERATURES_PER_DEVIATION = (0.01, 0.25, 0.35, 0.5, 1.0)
_LENGTH_RANGES = ((0, 64), (64, 128), (128, 256), (256, 1024))
_HARMLESS_COUNTS = (600, 200, 150, 80)
_HARMFUL_COUNTS = (150, 60, 40, 0)
_JOINED_TEXT_COUNT = 6
_EDITED_COUNT = 60
_DEVELOPMENT_ROW_COUNT = 6000


def read_rows(corpora_directory: Path) -> pd.DataFrame:
    """Return ToxCom's training and validation rows in a fixed random order."""
    corpus = read_builtin_corpus("toxcom", [next(corpora_directory.glob("toxcom/train*.csv"))])
    split = split_target(corpus, None, 0)
    return pd.concat([split.train, split.validation]).sample(frac=1, random_state=0)


def load_or_train_model(rows: pd.DataFrame, directory: Path) -> Model:
    if not directory.exists():
        classifier = otnn.TransferClassifier(settings={"auto.refit": False})
        classifier.fit(rows["text"], rows["label"]).model_.save(directory)
    return otnn.load(directory)


def cache_logits(model: Model) -> None:
    """Make `model` encode each distinct text or window once, so that more aggregations cost nothing."""
    score_truncated, logits_by_text = model.scorer.score_truncated, {}

    def score_cached(texts: list[str], tokens: object = None) -> ScorerOutput:
        if new_texts := sorted(set(texts) - logits_by_text.keys()):
            logits_by_text.update(zip(new_texts, score_truncated(new_texts).logits, strict=True))
        return ScorerOutput(np.array([logits_by_text[text] for text in texts]), np.zeros(len(texts), bool))

    model.scorer.score_truncated = score_cached


def create_variant(model: Model, temperature_per_deviation: float | None) -> Model:
    """Return `model` with another temperature, or with truncation for None. The threshold is the same."""
    scorer, windowing = copy.copy(model.scorer), model.scorer.windowing
    scale = (temperature_per_deviation or 0) / TEMPERATURE_PER_DEVIATION
    scorer.windowing = windowing.replace(temperature=scale * windowing.temperature) if scale else None
    return replace(model, scorer=scorer)


def select_text_groups(model: Model, rows: pd.DataFrame) -> dict[str, list[str]]:
    """Return real comments by label and length, then short ones joined with random short harmless ones."""
    lengths = np.array([len(model.scorer.tokenizer.locate_tokens(text)) + 2 for text in model.preprocessor(rows.text)])
    groups = {}
    for label, name, counts in ((0, "harmless", _HARMLESS_COUNTS), (1, "toxic", _HARMFUL_COUNTS)):
        for (low, high), count in zip(_LENGTH_RANGES, counts, strict=True):
            is_selected = (rows["label"] == label) & (low < lengths) & (lengths <= high)
            if count:
                groups[f"{name}, {low + 1} to {high} tokens"] = rows["text"][is_selected][:count].tolist()
    generator = np.random.default_rng(0)
    harmless_texts = groups["harmless, 1 to 64 tokens"]
    for name in ("harmless", "toxic"):
        groups[f"{name}, amid {_JOINED_TEXT_COUNT} harmless comments"] = [
            " ".join(generator.permutation([text, *generator.choice(harmless_texts, _JOINED_TEXT_COUNT)]))
            for text in groups[f"{name}, 1 to 64 tokens"][: _HARMFUL_COUNTS[0]]
        ]
    return groups


def print_length_table(model: Model, groups: dict[str, list[str]]) -> None:
    variants = [create_variant(model, value) for value in (None, *_TEMPERATURES_PER_DEVIATION)]
    rows = [
        [name, len(texts), *(100 * flag_texts(variant, texts).mean() for variant in variants)]
        for name, texts in groups.items()
    ]
    print_table(["flagged, %", "rows", "truncation", *_TEMPERATURES_PER_DEVIATION], rows)


def print_edit_table(model: Model, unfolded_model: Model, groups: dict[str, list[str]]) -> None:
    texts = [text for name in ("toxic", "harmless") for text in groups[f"{name}, 1 to 64 tokens"][:_EDITED_COUNT]]
    is_harmful = np.arange(len(texts)) < _EDITED_COUNT
    tables = [measure_robustness(variant, texts, is_harmful).rows for variant in (model, unfolded_model)]
    rows = [[row.edit, *(100 * rate for rate in row[1:] + other[1:])] for row, other in zip(*tables, strict=True)]
    print_table(["edit", "recall", "FPR", "recall, unfolded and truncated", "FPR, unfolded and truncated"], rows)


def print_cost_table(model: Model, unfolded_model: Model, texts: list[str]) -> None:
    """Print the lowest CPU time of several alternating passes over short `texts`."""
    seconds: dict[tuple[str, int], list[float]] = {}
    for _ in range(3):
        for index, variant in enumerate((model, unfolded_model)):
            for name, function in (("preprocessing", variant.preprocessor), ("prediction", variant.classify)):
                start_time = time.process_time()
                function(texts)
                seconds.setdefault((name, index), []).append(time.process_time() - start_time)
    rows = [
        [name, *(1e6 * min(seconds[name, index]) / len(texts) for index in (0, 1))]
        for name in ("preprocessing", "prediction")
    ]
    print_table(["CPU time of a short text, µs", "default", "unfolded and truncated"], rows)


def print_table(header: list[object], rows: list[list[object]]) -> None:
    print(tabulate(rows, list(map(str, header)), tablefmt="github", floatfmt=".1f"), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora_directory", type=Path)
    parser.add_argument("work_directory", type=Path)
    arguments = parser.parse_args()
    rows = read_rows(arguments.corpora_directory)
    model = load_or_train_model(rows[:LABELED_ROW_COUNT], arguments.work_directory / "model")
    groups = select_text_groups(model, rows[LABELED_ROW_COUNT:][:_DEVELOPMENT_ROW_COUNT])

    def create_unfolded_model() -> Model:
        return replace(create_variant(model, None), preprocessor=TextPreprocessor("standard"))

    print_cost_table(model, create_unfolded_model(), groups["harmless, 1 to 64 tokens"][:100])
    cache_logits(model)
    print_length_table(model, groups)
    print_edit_table(model, create_unfolded_model(), groups)


if __name__ == "__main__":
    main()
