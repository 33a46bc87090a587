"""From the source corpora to the files of a base model."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from otnn.base.arrays import BaseWeights, TextHashes, dequantize_update, hash_weights, quantize_update
from otnn.base.record import HEAD_NAMES, RECORD_FILE, BaseRecord, SourceCredit
from otnn.base_building.card import render_base_card
from otnn.base_building.fine_tuning import load_or_fine_tune_network
from otnn.base_building.heads import refit_heads
from otnn.base_building.sources import SOURCE_NAMES, SourceRows, collect_source_rows
from otnn.corpora.corpus import Corpus
from otnn.encoder.device import resolve_device_config
from otnn.encoder.encoder import Encoder
from otnn.encoder.hub import resolve_encoder
from otnn.inference.windows import fit_windowing
from otnn.model.base import add_update, create_base_model
from otnn.settings.method_sections import AutoSettings
from otnn.settings.schema import TrainSettings
from otnn.storage.files import write_atomically, write_text
from otnn.text.preprocessing import TextPreprocessor
from otnn.training.context import ExecutionContext

DEFAULT_SETTINGS = TrainSettings(max_length=72, epochs=1, max_steps=None, learning_rate=1e-4, warmup=0.06)
_UPDATE_SCALE = 1.4
"""The default `auto.source_share` of 0.5 then applies 0.7 of the trained update, which was best on development rows."""


def build_base(
    corpora: Mapping[str, Corpus], settings: TrainSettings, context: ExecutionContext, output_directory: Path
) -> None:
    """Train the base model and write its directory. `corpora` has `SOURCE_NAMES` and `EXCLUDED_NAMES`."""
    rows = collect_source_rows(corpora)
    preprocessor = TextPreprocessor.fit("standard", [])
    snapshot = resolve_encoder(settings.encoder, Path.cwd())
    device_config = resolve_device_config(settings.device, settings.precision)
    encoder = Encoder.load(
        snapshot.directory, pooling="mean", max_length=settings.max_length, device_config=device_config
    )

    tokens = encoder.tokenize(preprocessor(rows.train["text"].tolist()))
    labels = rows.train[list(HEAD_NAMES)].to_numpy(np.float32)
    trained_state = load_or_fine_tune_network(encoder, snapshot.revision, tokens, labels, settings, context)
    pretrained_state, source_share = encoder.state_dict(), AutoSettings().source_share
    differences = {name: trained_state[f"encoder.{name}"] - value.cpu() for name, value in pretrained_state.items()}
    update = {name: _UPDATE_SCALE * values.numpy() for name, values in differences.items() if values.any()}
    encoder.load_state_dict(add_update(pretrained_state, dequantize_update(quantize_update(update)), source_share))

    vectors = encoder.embed(encoder.tokenize(preprocessor(rows.development["text"].tolist()))).cpu().numpy()
    development_labels = rows.development[list(HEAD_NAMES)].to_numpy()
    weights = BaseWeights(update, *refit_heads(vectors, development_labels, trained_state["head.weight"].numpy()))
    harmless_logits = vectors[development_labels[:, 0] == 0] @ weights.head_weight.T + weights.head_bias
    head_columns = range(1, len(HEAD_NAMES) + 1)
    windowing = fit_windowing(np.insert(harmless_logits, 0, 0, axis=1), head_columns, settings.max_length)
    hashes = TextHashes.compute(rows.train["text"].tolist() + rows.development["text"].tolist())

    with write_atomically(output_directory) as directory:
        directory.mkdir()
        weights.save(directory)
        hashes.save(directory)
        record = BaseRecord(
            format=BaseRecord.CURRENT_FORMAT,
            key=hash_weights(directory),
            encoder=settings.encoder.partition("@")[0],
            revision=snapshot.revision,
            max_length=settings.max_length,
            source_share=source_share,
            preprocessing=preprocessor.to_dict(),
            windowing=windowing.to_dict(),
            sources=_credit_sources(corpora, rows),
        )
        record.write(directory / RECORD_FILE)
        model = create_base_model(encoder, weights, record, frozenset(hashes.exact))
        write_text(directory / "README.md", render_base_card(model, record, rows, corpora))


def _credit_sources(corpora: Mapping[str, Corpus], rows: SourceRows) -> tuple[SourceCredit, ...]:
    row_counts = rows.train["corpus"].value_counts()
    return tuple(
        SourceCredit(
            name=name, row_count=int(row_counts[name]), credit=corpus.credit, license=corpus.license, note=corpus.note
        )
        for name, corpus in ((name, corpora[name]) for name in SOURCE_NAMES)
    )
