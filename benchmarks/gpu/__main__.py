"""Measure training steps and studies on one GPU, and print the results as Markdown."""

import argparse
import sys
from pathlib import Path

import torch
import transformers

from benchmarks.gpu.contenders import CONTENDERS, SLOW_CONTENDERS
from benchmarks.gpu.steps import format_step_tables, measure_steps
from benchmarks.gpu.studies import measure_studies
from benchmarks.workload import ENCODERS
from otnn.encoder.hub import resolve_encoder
from otnn.errors import OtnnError
from otnn.storage.files import write_json


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--corpora", type=Path, required=True, help="a directory with ethos/, toxcom/ and vidgen/")
    parser.add_argument("--encoders", nargs="+", default=list(ENCODERS.values()), metavar="NAME")
    parser.add_argument("--only", choices=["steps", "studies"])
    default_contenders = [name for name in CONTENDERS if name not in SLOW_CONTENDERS]
    parser.add_argument("--contenders", nargs="+", default=default_contenders, choices=CONTENDERS)
    parser.add_argument("--workers", nargs="+", type=int, default=[0, 4], help="worker counts for the studies")
    parser.add_argument(
        "--baseline", type=Path, help="the src directory of another otnn version to run the studies with"
    )
    parser.add_argument("--out", type=Path, help="a JSON file for the step measurements")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        raise OtnnError("This benchmark needs a CUDA device, and torch finds none.")

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, transformers {transformers.__version__}.\n")
    corpora_directory = options.corpora.resolve()
    encoders = {Path(name).name: resolve_encoder(name, Path.cwd()).directory for name in options.encoders}
    if options.only != "studies":
        measurements = measure_steps(encoders, corpora_directory, options.contenders)
        if options.out:
            write_json(options.out, measurements)
        print(format_step_tables(measurements), flush=True)
    if options.only != "steps":
        print(measure_studies(encoders, corpora_directory, options.workers, options.baseline))


if __name__ == "__main__":
    try:
        main()
    except OtnnError as error:
        sys.exit(str(error))
