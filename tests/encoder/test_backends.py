"""Dropout, the oneDNN fallback, and row packing."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import create_encoder

from otnn.encoder.backends import onednn
from otnn.encoder.backends.cpu_dropout import WINDOW_SIZE, apply_dropout
from otnn.encoder.backends.cuda import pack_rows, round_row_count
from otnn.encoder.device import resolve_device_config
from otnn.encoder.encoder import Encoder
from otnn.encoder.tokens import concatenate_ranges


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("size", [200_000, 2 * WINDOW_SIZE + 5])
@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_cpu_dropout_has_its_rate_keeps_the_mean_and_draws_independent_masks(rate, size, dtype):
    torch.manual_seed(0)
    first, second = (apply_dropout(torch.ones(size, dtype=dtype), rate).float() for _ in range(2))
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first + second == 0).float().mean() == pytest.approx(rate**2, abs=0.005)


@pytest.mark.parametrize("operator", [*onednn.LINEAR_OPERATORS, *onednn.INT8_OPERATORS])
def test_missing_private_operator_falls_back_to_the_public_one(operator, tmp_path, monkeypatch):
    def compute_outputs():
        encoder = Encoder.load(
            tmp_path, pooling="mean", max_length=32, device_config=resolve_device_config("cpu", "fp32")
        )
        tokens = encoder.tokenize(["river stone", "walks"])
        encoder(tokens)[:, 0].sum().backward()
        return encoder, (encoder.embed(tokens), [parameter.grad for parameter in encoder.parameters()])

    create_encoder(tmp_path)
    _, expected = compute_outputs()
    namespace_name, missing_name = operator.split(".")
    namespace = getattr(torch.ops, namespace_name)

    class NamespaceWithoutOperator:
        def __getattr__(self, name):
            if name == missing_name:
                raise AttributeError(name)
            return getattr(namespace, name)

    monkeypatch.setattr(torch.ops, namespace_name, NamespaceWithoutOperator())
    encoder, actual = compute_outputs()
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    assert not encoder.supports_int8


@given(st.lists(st.integers(0, 128), min_size=1, max_size=80).filter(any))
def test_packed_texts_neither_overlap_nor_cross_rows(lengths):
    lengths = np.array(lengths)
    starts, row_count = pack_rows(lengths, 128)
    token_indices = concatenate_ranges(starts, lengths)
    assert len(set(token_indices)) == lengths.sum()
    assert token_indices.max() < row_count * 128
    assert (starts % 128 + lengths <= 128).all()
    assert (row_count - 1) * 64 <= lengths.sum()  # At most one row is under half full.


def test_row_counts_fall_in_few_buckets_with_little_padding():
    row_counts = np.arange(1, 65)
    buckets = np.array([round_row_count(int(row_count)) for row_count in row_counts])
    assert (buckets >= row_counts).all()
    assert (buckets <= np.maximum(row_counts + 1, 1.25 * row_counts)).all()
    assert len(set(buckets)) == 16
