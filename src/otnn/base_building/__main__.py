"""`python -m otnn.base_building --out DIR`, in a project that has fetched the corpora."""

import sys
from argparse import ArgumentParser
from pathlib import Path

from otnn.base.record import RECORD_FILE
from otnn.base_building.build import DEFAULT_SETTINGS, build_base
from otnn.base_building.sources import EXCLUDED_NAMES, SOURCE_NAMES
from otnn.corpora.store import read_corpus
from otnn.errors import OtnnError
from otnn.process import tune_allocator
from otnn.progress import ProgressBar
from otnn.project.paths import Project
from otnn.storage.files import would_overwrite
from otnn.training.context import ExecutionContext

_CHECKPOINT_SECONDS = 120


def main() -> None:
    parser = ArgumentParser(prog="python -m otnn.base_building", description="Train a base model.")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the base model's directory")
    parser.add_argument("--encoder", default=DEFAULT_SETTINGS.encoder, metavar="NAME", help="the pretrained encoder")
    parser.add_argument("--learning-rate", type=float, default=DEFAULT_SETTINGS.learning_rate, metavar="RATE")
    arguments = parser.parse_args()
    if would_overwrite(arguments.out, RECORD_FILE):
        raise OtnnError(f"--out {arguments.out} exists and is not a base model. Choose another path.")
    tune_allocator()
    project = Project.find_current()
    corpora = {name: read_corpus(project.data_directory, name) for name in (*SOURCE_NAMES, *EXCLUDED_NAMES)}
    is_directory = Path(arguments.encoder).is_dir()
    encoder_name = str(Path(arguments.encoder).resolve()) if is_directory else arguments.encoder
    settings = DEFAULT_SETTINGS.model_copy(update={"encoder": encoder_name, "learning_rate": arguments.learning_rate})
    context = ExecutionContext(project.cache, progress=ProgressBar(), checkpoint_seconds=_CHECKPOINT_SECONDS)
    build_base(corpora, settings, context, arguments.out)


if __name__ == "__main__":
    try:
        main()
    except OtnnError as error:
        sys.exit(f"otnn: {error}")
