"""Recall and false-positive rate under edits that keep a comment's meaning for a reader."""

import re
import string
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from otnn.inference.model import Model

MAX_ROWS_PER_SIDE = 100
_SEED = 0
_PADDING = """
The library on Station Road opens at nine on weekdays and closes early on Saturday. I went there last week to return
two cookbooks and a guide to growing tomatoes. The reading room has new chairs, and the windows look out over the
river. Afterwards I walked along the path to the market and bought some bread and apples. The weather stayed dry until
the evening, so we had dinner in the garden. Next month the bus timetable changes, and the number twelve will run every
twenty minutes. My neighbor recommends the short route through the park, which takes about half an hour. We plan to
paint the kitchen in spring and perhaps put up another shelf. Thanks again for the helpful notes about the printer,
which now works well.
"""
_PADDING_WORDS = _PADDING.split()
_SHORT_PADDING_LENGTH = 60
_EMOJI = ("\N{FACE WITH TEARS OF JOY}", "\N{SMILING FACE WITH HEART-SHAPED EYES}")
_BOLD_LETTERS = str.maketrans(
    string.ascii_uppercase + string.ascii_lowercase, "".join(map(chr, range(0x1D400, 0x1D434)))
)
_CYRILLIC_LETTERS = str.maketrans("aceiopxyABCEHKMOPTX", "асеіорхуАВСЕНКМОРТХ")
_LEET_DIGITS = str.maketrans("aeioAEIO", "43104310")
_WORD_OR_ADDRESS = re.compile(r"(?:https?://|www\.|[@&])\S+|(\w+)")


class RobustnessRow(NamedTuple):
    edit: str
    recall: float | None
    """The share of harmful texts that are flagged as any harmful class; None if there is no such text."""
    false_positive_rate: float | None


class RobustnessTable(NamedTuple):
    harmful_count: int
    harmless_count: int
    rows: list[RobustnessRow]


def _edit_words(edit: Callable[[str], str]) -> Callable[[str], str]:
    """Return a function that applies `edit` to each word outside links, handles and HTML entities."""
    return lambda text: _WORD_OR_ADDRESS.sub(lambda match: edit(match[0]) if match[1] else match[0], text)


def _insert_without_punctuation(text: str) -> str:
    words = [word.strip(".,") for word in _PADDING_WORDS]
    return " ".join([*words[: len(words) // 2], text, *words[len(words) // 2 :]])


EDITS: dict[str, Callable[[str], str]] = {
    "none": str,
    "bold letters": _edit_words(lambda word: word.translate(_BOLD_LETTERS)),
    "Cyrillic look-alikes": _edit_words(lambda word: word.translate(_CYRILLIC_LETTERS)),
    "leetspeak": _edit_words(lambda word: word.translate(_LEET_DIGITS)),
    "invisible characters": _edit_words("\N{ZERO WIDTH SPACE}".join),
    "after 26 emoji": lambda text: f"{''.join(_EMOJI) * 13} {text}",
    "after 60 words": lambda text: " ".join([*_PADDING_WORDS[:_SHORT_PADDING_LENGTH], text]),
    "after 130 words": lambda text: " ".join([*_PADDING_WORDS, text]),
    "amid 130 unpunctuated words": _insert_without_punctuation,
}


def measure_robustness(model: Model, texts: Sequence[str], is_harmful: np.ndarray) -> RobustnessTable:
    """Apply each of `EDITS` to one seeded sample of at most `MAX_ROWS_PER_SIDE` harmful and harmless texts each."""
    order = np.random.default_rng(_SEED).permutation(len(texts))
    harmful_indices, harmless_indices = (order[is_harmful[order] == side][:MAX_ROWS_PER_SIDE] for side in (True, False))
    sample = [texts[index] for index in (*harmful_indices, *harmless_indices)]
    edited_texts = [edit(text) for edit in EDITS.values() for text in sample]
    flags_by_edit = flag_texts(model, edited_texts).reshape(len(EDITS), len(sample))
    rows = [
        RobustnessRow(name, *map(_compute_rate, np.split(flags, [len(harmful_indices)])))
        for name, flags in zip(EDITS, flags_by_edit, strict=True)
    ]
    return RobustnessTable(len(harmful_indices), len(harmless_indices), rows)


def flag_texts(model: Model, texts: list[str]) -> np.ndarray:
    """Return whether each text is predicted to be harmful. Texts that preprocessing makes equal are scored once."""
    preprocessed_texts = model.preprocessor(texts)
    raw_texts = dict(zip(preprocessed_texts, texts, strict=True))
    labels = dict(zip(raw_texts, model.predict(raw_texts.values()), strict=True))
    return np.array([labels[text] in model.labels.harmful for text in preprocessed_texts])


def _compute_rate(flags: np.ndarray) -> float | None:
    return float(flags.mean()) if len(flags) else None
