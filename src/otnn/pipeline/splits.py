"""The splits stage: divide each target into training, validation and test rows, and remove leaked texts."""

import logging
from functools import cache

from otnn.corpora.corpus import Corpus
from otnn.corpora.transfer_data import HELD_OUT, TransferData
from otnn.errors import OtnnError
from otnn.inference.provenance import DataMetadata
from otnn.pipeline.inputs import SplitsInputs
from otnn.project.paths import Project
from otnn.settings.schema import Settings
from otnn.storage.files import read_json, write_atomically, write_json

logger = logging.getLogger(__name__)

_SKIPPED_SPLITS_FILE = "skipped.json"


def run_stage(project: Project, settings: Settings) -> None:
    @cache
    def load_corpus(name: str) -> Corpus:
        return Corpus.load(project.build_directory / "corpora" / name)

    skipped_splits = {}
    with write_atomically(project.build_directory / "splits") as output_directory:
        for split_path, request in SplitsInputs.read(project).requests.items():
            source = load_corpus(request.source) if request.source else None
            try:
                data = TransferData.split(source, load_corpus(request.target), request.size, request.seed)
            except OtnnError as error:
                if not request.is_optional:
                    raise
                skipped_splits[split_path] = str(error)
                continue
            data.save(output_directory / split_path)
            logger.info("%s: %s", split_path, format_row_counts(data.metadata))
        write_json(output_directory / _SKIPPED_SPLITS_FILE, skipped_splits)


def load_split(project: Project, split_path: str) -> TransferData:
    """Load the rows that this stage wrote at `split_path`."""
    return TransferData.load(project.build_directory / "splits" / split_path)


def read_skipped_splits(project: Project) -> dict[str, str]:
    """Return, by split path, why this stage could not create an optional split."""
    return read_json(project.build_directory / "splits" / _SKIPPED_SPLITS_FILE)


def format_row_counts(metadata: DataMetadata) -> str:
    """Describe the size of each split, and the rows that leak removal excluded."""
    target_counts = metadata.target.row_counts
    source_counts = metadata.source.row_counts if metadata.source else {}
    sizes = "{train:,} training, {validation:,} validation and {test:,} test rows".format_map(target_counts)
    if source_counts:
        sizes += f", and {source_counts['train']:,} of the source"
    removed = f"{metadata.target.removed_count:,} target and {source_counts.get(HELD_OUT, 0):,} source rows"
    return f"{sizes}. Removed as held-out texts: {removed}."
