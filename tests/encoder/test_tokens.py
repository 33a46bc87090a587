"""Tokenization and grouping by length."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import create_tokenizer

from otnn.encoder.tokens import TEXTS_PER_CALL, Tokenizer, Tokens, group_by_length

TEXTS = ["one two three", "", "one " * 6, "two " * 7, "Three!"]
REFERENCE_TOKENIZER = create_tokenizer(TEXTS, with_types=True)
tokenize = Tokenizer(REFERENCE_TOKENIZER, max_length=8)


def split_by_text(tokens, field="ids"):
    return [values.tolist() for values in np.split(getattr(tokens, field), tokens.starts[1:])]


@pytest.mark.parametrize("pairs", [None, TEXTS[1:] + TEXTS[:1]])
def test_tokens_match_transformers(pairs):
    tokens, expected = tokenize(TEXTS, pairs), REFERENCE_TOKENIZER(TEXTS, pairs, truncation=True, max_length=8)
    assert split_by_text(tokens) == expected["input_ids"]
    assert split_by_text(tokens, "types") == expected["token_type_ids"]
    assert tokens.truncated.tolist() == [len(ids) > 8 for ids in REFERENCE_TOKENIZER(TEXTS, pairs)["input_ids"]]


def test_tokens_survive_indexing_concatenation_and_saving(tmp_path):
    tokens = tokenize(TEXTS * TEXTS_PER_CALL)
    (tokens[np.array([len(tokens) - 1, 3, 3, 1])] + tokenize([]) + tokens[:1]).save(tmp_path / "tokens")
    actual, expected = Tokens.load(tmp_path / "tokens"), tokenize([TEXTS[index] for index in (4, 3, 3, 1, 0)])
    assert split_by_text(actual) == split_by_text(expected)
    assert actual.truncated.tolist() == [False, True, True, False, False]


def test_tokenizer_encodes_a_bounded_number_of_characters_per_call(monkeypatch):
    monkeypatch.setattr("otnn.encoder.tokens.CHARACTERS_PER_CALL", 1000)
    texts = ["one"] * 500 + ["two " * 150] * 10
    with patch.object(tokenize, "_encode_batch", wraps=tokenize._encode_batch) as encode_batch:
        assert tokenize(texts).lengths.tolist() == [3] * 500 + [8] * 10
    assert max(len("".join(call.args[0])) for call in encode_batch.call_args_list) <= 1600


def test_keep_only_empties_the_other_texts():
    expected = [ids if index in (0, 3) else [] for index, ids in enumerate(split_by_text(tokenize(TEXTS)))]
    assert split_by_text(tokenize(TEXTS).keep_only(np.array([0, 3]))) == expected


@given(st.lists(st.integers(1, 512), min_size=1, max_size=60), st.sampled_from([0, 96, 4096]))
def test_length_groups_partition_the_texts_and_no_further_split_saves_the_overhead(lengths, overhead):
    lengths = np.array(lengths)
    groups = group_by_length(lengths, overhead)
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    for group_lengths in (lengths[group] for group in groups):
        assert group_lengths[0] == group_lengths.max()
        for length in group_lengths:
            assert (group_lengths[0] - length) * (group_lengths <= length).sum() <= overhead
