"""Scoring of a long text in windows: their layout, and the aggregation of their logits. Both are free of torch."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from otnn.storage.records import Record

type TokenLocator = Callable[[str], np.ndarray]
"""Returns the character offsets of a text's tokens, of shape (tokens, 2), without special tokens or truncation."""

_SENTENCE_END = re.compile(r"""[.!?؟।]["'”’)\]]*+(?=\s)|[。｡]""")
_WHOLE_LENGTH = 64
_WINDOW_LENGTH = 40
_MIN_SENTENCE_LENGTH = 6
_MAX_TOKEN_COUNT = 4096
TEMPERATURE_PER_DEVIATION = 0.35  # The lowest that keeps the false-positive rate flat in `benchmarks.robustness`.
_MIN_TEMPERATURE = 1e-3
_WINDOWS_PER_CALL = 4096


class Windowing(Record):
    """How a model reads long texts. It is stored whole, so that new defaults change no model. Lengths are in tokens."""

    whole_length: int
    """A text up to this length, special tokens included, is scored whole."""
    window_length: int
    """A longer sentence is split into windows of this length that overlap by half."""
    min_sentence_length: int
    """A shorter sentence is joined with a neighbor."""
    max_token_count: int
    """The rest of a text is not read."""
    harmful_classes: tuple[int, ...]
    temperature: float
    """In logits: 0 would select the most harmful window, and infinity the mean."""


def fit_windowing(
    harmless_logits: np.ndarray, harmful_classes: Sequence[int], max_length: int, special_token_count: int = 2
) -> Windowing:
    """Set the temperature in proportion to the spread of a model's scores on harmless texts.

    The maximum over n harmless windows grows as that spread times log n, and the aggregation subtracts
    temperature * log n.

    Args:
        harmless_logits: The logits of held-out harmless texts, of shape (texts, classes).
        harmful_classes: The classes that one window suffices for. Empty if no class is harmless, or none is harmful.
        max_length: The encoder's maximum number of tokens.
        special_token_count: How many of those its tokenizer adds, including any prefix.
    """
    deviation = 0.0
    if harmful_classes and len(harmless_logits):
        log_odds = _compute_log_odds(harmless_logits, harmful_classes)[:, harmful_classes]
        deviation = float(np.logaddexp.reduce(log_odds, axis=1).std())
    return Windowing(
        whole_length=min(_WHOLE_LENGTH, max_length),
        window_length=min(_WINDOW_LENGTH, max_length - special_token_count),
        min_sentence_length=_MIN_SENTENCE_LENGTH,
        max_token_count=_MAX_TOKEN_COUNT,
        harmful_classes=tuple(harmful_classes),
        temperature=max(TEMPERATURE_PER_DEVIATION * deviation, _MIN_TEMPERATURE),
    )


def score_in_windows(
    texts: list[str],
    token_counts: np.ndarray,
    windowing: Windowing,
    locate_tokens: TokenLocator,
    compute_logits: Callable[[list[str]], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Return each text's logits, and whether it exceeded `windowing.max_token_count`.

    Args:
        texts: One or more preprocessed texts.
        token_counts: Their lengths with special tokens. Any number above `windowing.whole_length` marks a long text.
        windowing: The model's parameters.
        locate_tokens: The model's tokenizer. It is called only for long texts.
        compute_logits: Scores texts that fit the encoder. It receives a bounded number of them at a time.
    """
    truncated = np.zeros(len(texts), bool)
    window_counts = np.ones(len(texts), np.int64)

    def iterate_windows() -> Iterator[str]:
        for index, text in enumerate(texts):
            if token_counts[index] <= windowing.whole_length:
                yield text
                continue
            token_offsets = locate_tokens(text)
            windows = split_into_windows(text, token_offsets, windowing)
            truncated[index], window_counts[index] = len(token_offsets) > windowing.max_token_count, len(windows)
            yield from windows

    batches = itertools.batched(iterate_windows(), _WINDOWS_PER_CALL)
    window_logits = np.concatenate([_score_distinct_texts(batch, compute_logits) for batch in batches])
    starts = np.cumsum(window_counts) - window_counts
    logits = window_logits[starts]
    for index in np.flatnonzero(window_counts > 1):
        logits[index] = aggregate_logits(window_logits[starts[index] :][: window_counts[index]], windowing)
    return logits, truncated


def split_into_windows(text: str, token_offsets: np.ndarray, windowing: Windowing) -> list[str]:
    """Return the sentences of `text`, with each long one as overlapping windows, up to `max_token_count`."""
    starts, ends = token_offsets[: windowing.max_token_count].T.tolist()

    def continues_word(index: int) -> bool:
        return text[starts[index] - 1 : starts[index] + 1].isalnum()

    windows = []
    for first, stop in itertools.pairwise(_find_sentence_boundaries(text, ends, windowing.min_sentence_length)):
        for start, end in _slide_window(first, stop, windowing.window_length, continues_word):
            windows.append(text[starts[start] : ends[end - 1]].strip())
    return windows


def aggregate_logits(window_logits: np.ndarray, windowing: Windowing) -> np.ndarray:
    """Reduce logits of shape (windows, classes) to shape (classes,).

    With z_i the log odds of a harmful class against the harmless ones in window i, and T the temperature, the result
    is T * log(mean(exp(z_i / T))). That is z for n equal windows, and about max(z) - T * log(n) if one stands out.
    Every other class gets the mean.
    """
    harmful_classes, temperature = list(windowing.harmful_classes), windowing.temperature
    log_odds = _compute_log_odds(window_logits, harmful_classes)
    logits = log_odds.mean(axis=0)
    log_sums = np.logaddexp.reduce(log_odds[:, harmful_classes] / temperature, axis=0)
    logits[harmful_classes] = temperature * (log_sums - np.log(len(log_odds)))
    return logits


def _score_distinct_texts(texts: Sequence[str], compute_logits: Callable[[list[str]], np.ndarray]) -> np.ndarray:
    indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    return compute_logits(list(indices))[[indices[text] for text in texts]]


def _compute_log_odds(logits: np.ndarray, harmful_classes: Sequence[int]) -> np.ndarray:
    """Return each class's log odds against the harmless classes together."""
    logits = logits.astype(np.float64)
    return logits - np.logaddexp.reduce(np.delete(logits, harmful_classes, axis=1), axis=1, keepdims=True)


def _find_sentence_boundaries(text: str, token_ends: list[int], min_length: int) -> list[int]:
    """Return the index of each sentence's first token, then the number of tokens."""
    sentence_ends = [match.end() for match in _SENTENCE_END.finditer(text, 0, token_ends[-1])]
    boundaries = [0]
    for index in np.searchsorted(token_ends, sentence_ends, side="right").tolist():
        if boundaries[-1] + min_length <= index <= len(token_ends) - min_length:
            boundaries.append(index)
    return [*boundaries, len(token_ends)]


def _slide_window(
    first: int, stop: int, length: int, continues_word: Callable[[int], bool]
) -> Iterator[tuple[int, int]]:
    """Yield ranges of at most `length` that cover `range(first, stop)`.

    An inner edge moves inward by up to a quarter of `length` to a word boundary: a fragment can be another word.
    """

    def find_word_boundary(index: int, step: int) -> int:
        candidates = range(index, index + step * (length // 4), step)
        return index if index in (first, stop) else next(itertools.filterfalse(continues_word, candidates), index)

    for start in [*range(first, stop - length, length // 2), max(first, stop - length)]:
        yield find_word_boundary(start, 1), find_word_boundary(min(start + length, stop), -1)
