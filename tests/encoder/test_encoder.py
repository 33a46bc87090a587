"""The packed forward pass against the transformers model."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import FAMILIES, create_encoder
from transformers import AutoModel, AutoTokenizer

from otnn.encoder.backends.cuda import CudaBackend
from otnn.encoder.device import resolve_device_config, to_device
from otnn.encoder.encoder import Encoder
from otnn.errors import OtnnError
from otnn.settings.schema import TrainSettings
from otnn.training.optimizer import ParameterUpdater

WORDS = ["river", "stone", "under", "green", "bridge", "walks", "slowly", "home"]
GENERATOR = np.random.default_rng(0)
TEXTS = [" ".join(GENERATOR.choice(WORDS, count)) for count in (3, 90, 0, 17, 3, 200, 1, 40, 12, 16, 5, 88)]
PAIRED_TEXTS = TEXTS[::-1]
CUDA_BACKEND_ON_CPU = "cuda-backend-on-cpu"
DEVICES = ["cpu", CUDA_BACKEND_ON_CPU, pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module", params=FAMILIES)
def directory(request, tmp_path_factory):
    """An encoder with weights large enough for attention to be far from uniform, and no bias left at zero."""
    directory = create_encoder(tmp_path_factory.mktemp(request.param), request.param, WORDS, layers=3)
    generator = torch.Generator().manual_seed(0)
    weights = load_file(directory / "model.safetensors")
    weights = {name: value + 0.15 * torch.randn(value.shape, generator=generator) for name, value in weights.items()}
    save_file(weights, directory / "model.safetensors")
    return directory


def load_encoder(directory, pooling="cls", device="cpu", precision="fp32", max_length=128):
    device_config = resolve_device_config("cpu" if device == CUDA_BACKEND_ON_CPU else device, precision)
    encoder = Encoder.load(directory, pooling=pooling, max_length=max_length, device_config=device_config)
    if device == CUDA_BACKEND_ON_CPU:
        encoder.backend = CudaBackend(device_config.dtype)
    return encoder


def compute_reference_states(directory, texts, pairs=None):
    model = AutoModel.from_pretrained(directory)
    batch = AutoTokenizer.from_pretrained(directory)(texts, pairs, padding=True, truncation=True, return_tensors="pt")
    mask = batch["attention_mask"]
    return model, model(**batch).last_hidden_state * mask[..., None], mask.sum(1)


def compute_reference_vectors(directory, pooling, pairs=None):
    model, states, lengths = compute_reference_states(directory, TEXTS, pairs)
    return model, states[:, 0] if pooling == "cls" else states.sum(1) / lengths[:, None]


def compute_token_states(encoder, tokens):
    return encoder.compute_token_states(to_device(encoder.build_layout(tokens), encoder.device), tokens.lengths)


def assert_same_gradients(encoder, actual_outputs, reference_model, expected_outputs):
    direction = torch.randn(expected_outputs.shape, generator=torch.Generator().manual_seed(1))
    (actual_outputs.cpu() * direction).sum().backward()
    (expected_outputs * direction).sum().backward()
    expected = {name: weight.grad for name, weight in reference_model.named_parameters() if weight.grad is not None}
    actual = {name: weight.grad.cpu() for name, weight in encoder.model.named_parameters()}
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("pairs", [None, PAIRED_TEXTS], ids=["single", "pairs"])
@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_outputs_and_gradients_match_transformers(directory, pooling, pairs, device):
    encoder = load_encoder(directory, pooling, device)
    model, expected = compute_reference_vectors(directory, pooling, pairs)
    tokens = encoder.tokenize(TEXTS, pairs)
    torch.testing.assert_close(encoder.embed(tokens).cpu(), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(encoder(tokens).cpu(), expected, atol=1e-4, rtol=0)
    assert_same_gradients(encoder, encoder(tokens), model, expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_training_mode_matches_transformers_when_dropout_is_negligible(directory, pooling, device, tmp_path):
    model, expected = compute_reference_vectors(directory, pooling)
    load_encoder(directory).save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {key: 1e-30 for key in config if "dropout" in key}))
    encoder = load_encoder(tmp_path, pooling, device).train()
    layout = encoder.build_layout(encoder.tokenize(TEXTS), static=encoder.supports_static_shapes)
    actual = encoder(to_device(layout, encoder.device))
    torch.testing.assert_close(actual.cpu(), expected, atol=1e-4, rtol=0)
    assert_same_gradients(encoder, actual, model, expected)


@pytest.mark.parametrize("device", DEVICES)
def test_token_states_match_transformers(directory, device):
    encoder = load_encoder(directory, device=device)
    model, expected, _ = compute_reference_states(directory, TEXTS)
    states = compute_token_states(encoder, encoder.tokenize(TEXTS))
    torch.testing.assert_close(states.cpu(), expected, atol=1e-4, rtol=0)
    assert_same_gradients(encoder, states, model, expected)


@pytest.mark.parametrize("config_overrides", [{"hidden_act": "relu"}, {"is_decoder": True}])
def test_unpackable_configuration_matches_transformers(tmp_path, config_overrides):
    encoder = load_encoder(create_encoder(tmp_path, "bert", WORDS, initializer_range=0.2, **config_overrides))
    _, expected, _ = compute_reference_states(tmp_path, TEXTS, PAIRED_TEXTS)
    actual = compute_token_states(encoder, encoder.tokenize(TEXTS, PAIRED_TEXTS))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("int8", [False, True])
def test_embedding_does_not_depend_on_the_batch(directory, int8, device):
    encoder = load_encoder(directory, "mean", device)
    encoder.int8 = int8
    tokens = encoder.tokenize(TEXTS)
    expected = torch.cat([encoder.embed(tokens[[index]]) for index in range(len(tokens))])
    torch.testing.assert_close(encoder.embed(tokens), expected, atol=0.02 if int8 else 1e-5, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
def test_gradient_reaches_no_other_text_in_the_batch(directory, device):
    encoder = load_encoder(directory, device=device).train()
    tokens = encoder.tokenize(["river stone", "green bridge home", "walks"])
    encoder(tokens)[0, 0].backward()
    updated_token_ids = encoder.model.get_input_embeddings().weight.grad.abs().sum(1).nonzero().flatten()
    assert set(updated_token_ids.tolist()) == set(tokens[[0]].ids.tolist())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_is_close_to_fp32(directory, precision, device):
    baseline, candidate = load_encoder(directory), load_encoder(directory, device=device, precision=precision)
    tokens = baseline.tokenize(TEXTS)
    for vectors in candidate.embed(tokens), candidate(tokens):
        assert vectors.dtype == torch.float32
        assert 0 < (vectors.cpu() - baseline.embed(tokens)).abs().mean() < 0.02
    gradients = []
    for encoder in baseline, candidate:
        encoder(tokens)[:, 0].sum().backward()
        gradients.append(torch.cat([weight.grad.cpu().flatten() for weight in encoder.parameters()]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.99


def test_int8_is_close_to_fp32_and_reversible(directory):
    encoder = load_encoder(directory)
    if not encoder.supports_int8:
        pytest.skip("no int8 kernels for this model on this processor")
    tokens = encoder.tokenize(TEXTS)
    expected = encoder.embed(tokens)
    encoder.int8 = True
    assert 0 < (encoder.embed(tokens) - expected).abs().mean() < 0.03
    encoder.int8 = False
    assert torch.equal(encoder.embed(tokens), expected)


def test_dropout_depends_only_on_the_seed(directory):
    def run_forward(encoder, seed):
        torch.manual_seed(seed)
        return encoder.train()(encoder.tokenize(TEXTS[:4]))

    new_encoder, used_encoder = load_encoder(directory), load_encoder(directory)
    used_encoder.train()(used_encoder.tokenize(TEXTS * 3))
    used_encoder.embed(used_encoder.tokenize(TEXTS))
    assert torch.equal(run_forward(new_encoder, 1), run_forward(used_encoder, 1))
    assert not torch.allclose(run_forward(new_encoder, 1), run_forward(new_encoder, 2), atol=0.01)


@pytest.mark.parametrize("device", DEVICES)
def test_embed_ignores_training_mode_and_follows_the_weights(directory, device):
    encoder = load_encoder(directory, device=device).train()
    tokens = encoder.tokenize(TEXTS)
    initial_state = copy.deepcopy(encoder.state_dict())
    encoder.embed(tokens)
    encoder(tokens)[:, 0].sum().backward()
    initial_vectors = encoder.embed(tokens)
    torch.optim.AdamW(encoder.parameters(), lr=0.01, fused=True).step()
    encoder.zero_grad()
    updated_vectors = encoder.embed(tokens)
    assert encoder.training
    assert not torch.allclose(initial_vectors, updated_vectors, atol=0.01)
    with torch.no_grad():
        torch.testing.assert_close(updated_vectors, encoder.eval()(tokens), atol=1e-4, rtol=0)
    clone = encoder.clone()
    encoder.load_state_dict(initial_state)
    assert torch.equal(encoder.embed(tokens), initial_vectors)
    assert torch.equal(clone.embed(tokens), updated_vectors)


def test_embed_keeps_the_order_across_chunks_and_reports_progress(directory):
    encoder = load_encoder(directory)
    tokens, done_counts = encoder.tokenize(TEXTS), []
    vectors = encoder.embed(encoder.tokenize(TEXTS * 12), done_counts.append)
    torch.testing.assert_close(vectors, encoder(tokens).repeat(12, 1), atol=1e-4, rtol=0)
    assert len(done_counts) > 1
    assert done_counts == sorted(set(done_counts))
    assert done_counts[-1] == len(vectors)
    assert encoder.embed(encoder.tokenize([])).shape == encoder(encoder.tokenize([])).shape == (0, encoder.width)


@pytest.mark.parametrize("device", DEVICES)
def test_freeze_stops_gradients_of_lower_layers(directory, device):
    def compute_gradients(layer_count):
        encoder.freeze(layer_count)
        encoder.zero_grad()
        encoder(tokens)[:, 0].sum().backward()
        return {name: weight.grad for name, weight in encoder.named_parameters() if weight.grad is not None}

    encoder = load_encoder(directory, device=device)
    tokens = encoder.tokenize(TEXTS)
    encoder.freeze("all")
    assert not encoder(tokens).requires_grad
    upper_gradients, all_gradients = compute_gradients(2), compute_gradients(0)
    assert len(all_gradients) == len(list(encoder.parameters()))
    if encoder.model.config.model_type == "albert":
        assert set(upper_gradients) == {name for name in all_gradients if "albert_layers" in name}
        shared_names = [name for name in upper_gradients if name.endswith("ffn.weight")]
        assert not any(torch.allclose(upper_gradients[name], all_gradients[name]) for name in shared_names)
    else:
        expected = {name: value for name, value in all_gradients.items() if "layer.2." in name}
        torch.testing.assert_close(upper_gradients, expected)
    with pytest.raises(OtnnError, match="has 3"):
        encoder.freeze(4)


def test_saved_encoder_loads_silently_with_the_same_vectors(directory, tmp_path, capfd):
    encoder = load_encoder(directory, precision="bf16", max_length=10_000)
    assert encoder.max_length == 128
    encoder.save(tmp_path)
    loaded = load_encoder(tmp_path, precision="bf16")
    assert capfd.readouterr() == ("", "")
    assert torch.equal(loaded.embed(loaded.tokenize(TEXTS)), encoder.embed(encoder.tokenize(TEXTS)))
    weights = load_file(tmp_path / "model.safetensors")
    assert {value.dtype for value in weights.values()} == {torch.float32}
    assert not any("pooler" in name for name in weights)


@pytest.mark.parametrize("damage", ["missing weight", "truncated", "model.safetensors", "config.json", "tokenizer*"])
def test_damaged_directory_is_rejected(tmp_path, damage):
    weights_path = create_encoder(tmp_path) / "model.safetensors"
    if damage == "missing weight":
        weights = {name: value.clone() for name, value in load_file(weights_path).items() if "1.output" not in name}
        save_file(weights, weights_path)
    elif damage == "truncated":
        weights_path.write_bytes(weights_path.read_bytes()[:5000])
    for path in tmp_path.glob(damage):
        path.unlink()
    with pytest.raises(OtnnError):
        load_encoder(tmp_path)


def test_encoder_is_thread_safe(directory):
    encoder = load_encoder(directory)
    with ThreadPoolExecutor(4) as pool:
        vectors = list(pool.map(lambda text: encoder.embed(encoder.tokenize([text])), TEXTS))
    torch.testing.assert_close(torch.cat(vectors), encoder.embed(encoder.tokenize(TEXTS)), atol=1e-4, rtol=0)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_eager_step_never_synchronizes_with_the_gpu(tmp_path):
    encoder = load_encoder(create_encoder(tmp_path, "bert", WORDS), "mean", "cuda", "auto").train()
    updater = ParameterUpdater(encoder, TrainSettings(weight_decay=0.01, clip=1.0), encoder.device_config, {})
    tokens = encoder.tokenize(TEXTS)
    torch.cuda.set_sync_debug_mode("error")
    try:
        updater.accumulate_gradients(encoder(tokens)[:, 0].sum())
        updater.apply_gradients()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(weight.isfinite().all() for weight in encoder.parameters())
