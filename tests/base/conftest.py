"""A tiny base model, built by the real builder from synthetic corpora under the sources' names."""

from dataclasses import replace

import pytest
import synthetic_corpora

from otnn.base_building.build import DEFAULT_SETTINGS, build_base
from otnn.base_building.sources import EXCLUDED_NAMES, SOURCE_NAMES
from otnn.corpora.builtin_readers import DAVIDSON, FLAGS
from otnn.storage.cache import ArtifactCache
from otnn.training.context import ExecutionContext


@pytest.fixture(scope="session")
def corpora():
    corpora = {
        name: replace(synthetic_corpora.create_corpus(name, 120, seed), credit=f"Authors of {name}")
        for seed, name in enumerate((*SOURCE_NAMES, *EXCLUDED_NAMES), start=100)
    }
    rows = corpora["toxcom"].rows
    flag_words = dict(zip(FLAGS["toxcom"], synthetic_corpora.CLASS_WORDS["abuse"] * 2, strict=True))
    flags = {flag: rows["text"].str.contains(word).astype(int) for flag, word in flag_words.items()}
    corpora["toxcom"] = replace(corpora["toxcom"], rows=rows.assign(**flags))
    rows = corpora["davidson"].rows
    labels = (rows.index % 2).where(rows["label"] == 1, 2)
    corpora["davidson"] = replace(corpora["davidson"], rows=rows.assign(label=labels), labels=DAVIDSON)
    return corpora


@pytest.fixture(scope="session")
def base_directory(tmp_path_factory, encoder, corpora):
    directory = tmp_path_factory.mktemp("base")
    overrides = {"encoder": str(encoder), "learning_rate": 3e-3, "epochs": 3, "device": "cpu", "precision": "fp32"}
    context = ExecutionContext(ArtifactCache(directory / "cache"))
    build_base(corpora, DEFAULT_SETTINGS.model_copy(update=overrides), context, directory / "files")
    return directory / "files"


@pytest.fixture
def tiny_base(base_directory, monkeypatch):
    monkeypatch.setenv("OTNN_BASE", str(base_directory))
    return base_directory
