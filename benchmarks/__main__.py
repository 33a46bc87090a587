"""Measure otnn against reference implementations, and print the results as Markdown."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import sections
from benchmarks.harness import MeasurementStore, describe_machine
from benchmarks.workload import CORPORA, ENCODERS, Workload
from otnn.errors import OtnnError

SECTION_NAMES = [module.name for module in pkgutil.iter_modules(sections.__path__)]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--corpora", type=Path, required=True, help="a directory with ethos/, toxcom/, vidgen/ and waseem/"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", default=[], choices=[*SECTION_NAMES, *ENCODERS, *CORPORA])
    parser.add_argument("--out", type=Path, help="a JSON file of measurements; a later run adds the missing ones")
    return parser.parse_args()


def select_names(names: Sequence[str], requested_names: Sequence[str]) -> list[str]:
    """Return the requested ones of `names`, or all of them if none is requested."""
    return [name for name in names if name in requested_names] or list(names)


def main() -> None:
    options = parse_options()
    machine_description = describe_machine(options.device)
    store = MeasurementStore(options.out, machine_description)
    print(machine_description)
    with TemporaryDirectory() as scratch_directory:
        for section_name in select_names(SECTION_NAMES, options.only):
            section = importlib.import_module(f"{sections.__name__}.{section_name}").SECTION
            workloads = [
                Workload(encoder_name, corpus_name, options.corpora.resolve(), options.device, Path(scratch_directory))
                for encoder_name in select_names(section.encoder_names, options.only)
                for corpus_name in select_names(section.corpus_names, options.only)
            ]
            print(f"\n## {section.title}\n\n{section.build_table(workloads, store)}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except OtnnError as error:
        sys.exit(str(error))
