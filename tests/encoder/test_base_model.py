"""Each kind of pretrained model works, or is refused with its cause."""

import shutil

import numpy as np
import pytest
import sentencepiece
import torch
from safetensors.torch import load_file, save_file
from synthetic_corpora import FAST_SETTINGS, WORDS, generate_rows
from tiny_models import create_encoder

from otnn import TransferClassifier
from otnn.encoder.encoder import Encoder
from otnn.encoder.hub import resolve_encoder
from otnn.errors import OtnnError
from otnn.model.sentences import SentenceEncoder
from otnn.settings.keys import validate_settings
from otnn.storage.cache import ArtifactCache
from otnn.storage.files import read_json, write_json
from otnn.training.context import ExecutionContext
from otnn.training.features import FeatureStore

TEXTS = ["river stone", "river under green bridge", ""]


def create_features(directory, pooling="mean"):
    values = {"encoder": "name", "pooling": pooling, "device": "cpu", "precision": "fp32", "max_length": 16}
    settings = validate_settings({f"train.{key}": value for key, value in values.items()})
    encoders = {"name": resolve_encoder(str(directory), directory)}
    return FeatureStore(settings, ExecutionContext(ArtifactCache(directory.parent / "cache"), encoders=encoders))


def update_json(path, **values):
    write_json(path, read_json(path) | values)


def create_decoder(directory):
    """Like GPT-2's, its tokenizer adds no special token and has no padding token."""
    create_encoder(directory, "gpt2", TEXTS, bos_token_id=2, eos_token_id=2)
    update_json(directory / "tokenizer.json", post_processor=None)
    update_json(directory / "tokenizer_config.json", pad_token=None, eos_token="[SEP]")
    update_json(directory / "config.json", architectures=["GPT2LMHeadModel"])
    return directory


def create_sentencepiece_encoder(directory):
    create_encoder(directory, "albert")
    for path in directory.glob("tokenizer*"):
        path.unlink()
    special_ids = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "control_symbols": "[CLS],[SEP],[MASK]"}
    with (directory / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXTS * 9), model_writer=file, vocab_size=20, minloglevel=2, **special_ids
        )
    return directory


def create_t5(directory):
    return create_encoder(directory, "t5", TEXTS)


def reload_encoders(features, output_directory):
    """Save and load the encoder and the sentence encoder of `features`."""
    features.encoder.save(output_directory / "encoder")
    features.sentence_encoder.save(output_directory / "sentences")
    device_config = features.device_config
    return (
        Encoder.load(output_directory / "encoder", pooling="mean", max_length=16, device_config=device_config),
        SentenceEncoder(output_directory / "sentences", device_config),
    )


def embed(encoder, texts):
    return encoder.embed(encoder.tokenize(texts))


@pytest.mark.parametrize("create_model", [create_decoder, create_sentencepiece_encoder, create_t5])
def test_model_embeds_trains_and_reloads(create_model, tmp_path):
    features = create_features(create_model(tmp_path / "model"))
    encoder = features.encoder
    loaded_encoder, loaded_sentence_encoder = reload_encoders(features, tmp_path)
    vectors, sentence_vectors = embed(encoder, TEXTS), features.sentence_encoder.embed(TEXTS)[0]
    assert torch.pdist(vectors).min() > 0.01
    assert torch.pdist(torch.as_tensor(sentence_vectors)).min() > 0.01
    torch.testing.assert_close(torch.cat([embed(loaded_encoder, [text]) for text in TEXTS]), vectors)
    loaded_vectors = np.concatenate([loaded_sentence_encoder.embed([text])[0] for text in TEXTS])
    np.testing.assert_allclose(loaded_vectors, sentence_vectors, atol=1e-5)

    encoder.freeze(1)
    encoder.train()(encoder.tokenize(TEXTS))[:, 0].sum().backward()
    gradients = [weight.grad for weight in encoder.parameters() if weight.requires_grad]
    assert gradients and all(gradient.isfinite().all() for gradient in gradients)


def test_cls_pooling_is_refused_only_for_decoder(tmp_path):
    with pytest.raises(OtnnError, match=r"gpt2 model .* is a decoder.*train\.pooling"):
        _ = create_features(create_decoder(tmp_path / "decoder"), "cls").encoder
    encoder = create_features(create_encoder(tmp_path / "encoder", "distilbert", TEXTS), "cls").encoder
    assert torch.pdist(embed(encoder, TEXTS)).min() > 0


def create_bertweet(directory):
    create_encoder(directory, "roberta")
    (directory / "tokenizer.json").unlink()
    write_json(directory / "tokenizer_config.json", {"tokenizer_class": "BertweetTokenizer"})
    (directory / "vocab.txt").write_text("river 1\nstone 1\n")
    (directory / "bpe.codes").write_text("r i 1\n")


def create_translator(directory):
    sizes = {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    create_encoder(directory, "pegasus", **sizes)


def create_custom_code_model(directory):
    update_json(create_encoder(directory) / "config.json", model_type="custom", auto_map={"AutoModel": "code.Model"})


def create_model_without_layer(directory):
    weights_path = create_encoder(directory) / "model.safetensors"
    weights = load_file(weights_path)
    save_file({name: value.clone() for name, value in weights.items() if "layer.1" not in name}, weights_path)


@pytest.mark.parametrize(
    ("create_model", "expected_cause"),
    [
        (create_bertweet, "uses BertweetTokenizer"),
        (create_translator, "pegasus model .* needs more inputs"),
        (create_custom_code_model, "model_type='custom'"),
        (create_model_without_layer, "lacks weights"),
    ],
)
def test_unsupported_model_is_refused_with_cause(create_model, expected_cause, tmp_path):
    create_model(tmp_path / "model")
    for attribute in ("encoder", "sentence_encoder"):
        with pytest.raises(OtnnError, match=expected_cause):
            getattr(create_features(tmp_path / "model"), attribute)


def test_e5_reads_prefix_once_before_each_text_also_after_saving(tmp_path):
    plain = create_features(create_encoder(tmp_path / "plain", "bert", [*TEXTS, "query"]))
    e5 = create_features(shutil.copytree(tmp_path / "plain", tmp_path / "e5-small"))
    assert e5.encoder_snapshot.revision != plain.encoder_snapshot.revision
    loaded_encoder, loaded_sentence_encoder = reload_encoders(e5, tmp_path)
    resaved = create_features(shutil.copytree(tmp_path / "encoder", tmp_path / "e5-small-tuned"))
    texts = [*TEXTS, "stone " * 40]
    prefixed_texts = [f"query: {text}" for text in texts]

    for encoder in (e5.encoder, loaded_encoder, resaved.encoder):
        assert torch.equal(embed(encoder, texts), embed(plain.encoder, prefixed_texts))
        actual, expected = encoder.tokenize(TEXTS, TEXTS), plain.encoder.tokenize(prefixed_texts[:-1], TEXTS)
        assert (actual.ids.tolist(), actual.types.tolist()) == (expected.ids.tolist(), expected.types.tolist())
    for sentence_encoder in (e5.sentence_encoder, loaded_sentence_encoder):
        np.testing.assert_array_equal(sentence_encoder.embed(texts)[0], plain.sentence_encoder.embed(prefixed_texts)[0])


def test_windows_leave_room_for_prefix(tmp_path):
    directory = create_encoder(tmp_path / "e5-small", "bert", [*WORDS, "query"])
    settings = FAST_SETTINGS | {"train.encoder": str(directory), "train.max_length": 16, "train.epochs": 1}
    estimator = TransferClassifier(method="target-ft", positive="abuse", settings=settings)
    scorer = estimator.fit(*zip(*generate_rows(40, 1), strict=True)).model_.scorer
    window_tokens = scorer.tokenizer(["w1 " * scorer.windowing.window_length])
    assert (window_tokens.lengths.tolist(), window_tokens.truncated.tolist()) == ([16], [False])
