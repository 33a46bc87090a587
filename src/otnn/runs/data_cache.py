"""A run's rows in the artifact cache, from which any worker loads them."""

from dataclasses import replace
from pathlib import Path

from otnn.corpora.transfer_data import TransferData
from otnn.runs.spec import RunSpec
from otnn.storage.cache import ArtifactCache

_CACHE_KIND = "pairs"


def select_run_data(spec: RunSpec, data: TransferData) -> TransferData:
    """Drop the source if the method does not read it, so that it cannot affect the run or its key."""
    return data if spec.method.reads_source(spec.settings) else data.without_source


def attach_data(spec: RunSpec, data: TransferData, cache: ArtifactCache) -> RunSpec:
    """Store the rows that the run reads in `cache`, and return `spec` with their key."""
    data = select_run_data(spec, data)
    cache.get_or_build(_CACHE_KIND, data.key, data.save)
    return replace(spec, data_key=data.key)


def get_data_entry(spec: RunSpec, cache: ArtifactCache) -> Path:
    return cache.get_path(_CACHE_KIND, spec.data_key)


def load_run_data(spec: RunSpec, cache: ArtifactCache) -> TransferData:
    return TransferData.load(get_data_entry(spec, cache))
