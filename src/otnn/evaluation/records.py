"""Published records: an `Experiment` as JSON Lines, with scores, settings, hashes and hardware, and no comment text."""

import json
from pathlib import Path

from otnn.errors import OtnnError
from otnn.evaluation.experiment import EntryResult, Experiment
from otnn.storage.files import write_text
from otnn.storage.hashing import hash_values

CURRENT_FORMAT = 2
"""Format 1 lacks the keys `gains` and `hatecheck`."""
EXPERIMENT_ID_LENGTH = 8


def write_record(experiment: Experiment, path: Path) -> None:
    """Write a header line, then one line per entry with its settings and its runs."""
    header = {"format": CURRENT_FORMAT, **experiment.to_dict()}
    entries = header.pop("entries")
    lines = [json.dumps(value, ensure_ascii=False, separators=(",", ":")) for value in (header, *entries)]
    write_text(path, "\n".join(lines) + "\n")


def read_record(path: Path) -> Experiment:
    """Read a record of any format up to `CURRENT_FORMAT`.

    Raises:
        OtnnError: The file is malformed, or its format is newer.
    """
    try:
        with path.open(encoding="utf-8") as file:
            header, *entries = map(json.loads, file)
        stored_format = header["format"]
        if stored_format > CURRENT_FORMAT:
            raise OtnnError(
                f"{path} has record format {stored_format}, from a newer otnn; "
                f"this version reads up to format {CURRENT_FORMAT}. Upgrade otnn."
            )
        del header["format"]
        return Experiment.model_validate({**header, "entries": entries})
    except ValueError, KeyError, TypeError:
        raise OtnnError(f"{path} is a truncated or malformed record. Restore it or remove it.") from None


def compute_experiment_id(experiment: Experiment) -> str:
    """Hash the experiment's inputs. The code and the scores are excluded, so that a rerun replaces its record."""

    def hash_entry_inputs(entry: EntryResult) -> str:
        split = experiment.splits[entry.split_path]
        corpus_hashes = [split.target.hash, split.source.hash if split.source else None]
        return hash_values([entry.pair, entry.name, entry.method, sorted(entry.seeds), entry.settings, corpus_hashes])

    return hash_values(sorted(map(hash_entry_inputs, experiment.entries)))[:EXPERIMENT_ID_LENGTH]
