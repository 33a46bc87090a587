"""The layout and the aggregation of windows, with a word-level tokenizer."""

import re
import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otnn.core.arrays import softmax
from otnn.inference.windows import aggregate_logits, fit_windowing, score_in_windows, split_into_windows

WINDOWING = fit_windowing(np.array([[0.0, -5], [0, -1]]), [1], max_length=128)


def locate_tokens(text):
    """A token is a punctuation mark, or up to four letters or digits."""
    return np.array([match.span() for match in re.finditer(r"\w{1,4}|\S", text)]).reshape(-1, 2)


def split_text(text, windowing=WINDOWING):
    return split_into_windows(text, locate_tokens(text), windowing)


def test_short_sentences_are_joined_with_a_neighbor():
    text = 'No. It is not so, I say! "Who can tell us why?" It is at 3.5 or so. Bye.'
    assert split_text(text) == ["No. It is not so, I say!", '"Who can tell us why?"', "It is at 3.5 or so. Bye."]


@given(st.lists(st.sampled_from([" ", " ", " ", ". ", "", ","]), min_size=1, max_size=300), st.integers(8, 128))
def test_windows_fit_the_encoder_and_cover_every_token(separators, max_length):
    windowing = fit_windowing(np.zeros((1, 2)), [1], max_length)
    windows = split_text("".join(f"{index:04}{end}" for index, end in enumerate(separators)), windowing)
    assert max(len(locate_tokens(window)) for window in windows) <= min(40, max_length - 2)
    assert {int(token) for window in windows for token in re.findall(r"\d{4}", window)} == set(range(len(separators)))


def test_windows_of_a_long_sentence_overlap_and_cut_no_word():
    words = [letter * length for length in (9, 3, 7) for letter in string.ascii_lowercase]
    windows = split_text(" ".join(words))
    assert {word for window in windows for word in window.split()} == set(words)
    for start in range(len(words) - 5):
        assert any(" ".join(words[start : start + 5]) in window for window in windows)


@given(st.lists(st.floats(-20, 20), min_size=1, max_size=50), st.floats(0, 5))
def test_aggregate_is_monotonic_and_independent_of_repetition(margins, increase):
    def aggregate(values):
        return np.diff(aggregate_logits(np.column_stack([np.zeros(len(values)), values]) + 3, WINDOWING)).item()

    lower_bound = max(np.mean(margins), max(margins) - WINDOWING.temperature * np.log(len(margins)))
    assert lower_bound - 1e-9 <= aggregate(margins) <= max(margins) + 1e-9
    assert aggregate(margins * 3) == pytest.approx(aggregate(margins), abs=1e-9)
    assert aggregate([margins[0] + increase, *margins[1:]]) >= aggregate(margins) - 1e-9


@pytest.mark.parametrize(("harmful_classes", "expected_class"), [([0, 2], 2), ([], 1)])
def test_one_window_decides_only_for_a_harmful_class(harmful_classes, expected_class):
    logits = np.array([[0.0, 3, 0]] * 9 + [[0, 0, 4]])
    assert aggregate_logits(logits, fit_windowing(logits[:9], harmful_classes, 128)).argmax() == expected_class


def test_aggregation_scales_with_the_logits():
    harmless_logits, window_logits = np.random.default_rng(0).normal(size=(2, 30, 3))
    small, large = (
        aggregate_logits(scale * window_logits, fit_windowing(scale * harmless_logits, [1, 2], 128))[[1]]
        for scale in (1, 10)
    )
    assert large == pytest.approx(10 * small, rel=0.1)


def test_scoring_bounds_each_call_keeps_short_texts_whole_and_marks_the_limit():
    batches = []

    def compute_logits(texts):
        batches.append(texts)
        return np.array([[1.0, 9.0 if "bad" in text else -1.0] for text in texts])

    padding = " ".join(f"it is {index} by the sea." for index in range(500))
    texts = [f"{padding} {padding} bad", f"{padding} bad", padding, *(f"bad. {index}" for index in range(5000))]
    token_counts = np.array([len(locate_tokens(text)) for text in texts])
    logits, truncated = score_in_windows(texts, token_counts, WINDOWING, locate_tokens, compute_logits)
    assert (softmax(logits)[:3, 1] > 0.5).tolist() == [False, True, False]
    assert (logits[3:] == [1, 9]).all()
    assert np.flatnonzero(truncated).tolist() == [0]
    assert len(batches) > 1 and max(map(len, batches)) <= 4096
