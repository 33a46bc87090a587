"""The input of a contender (an encoder, a corpus and a device), and the timer that it uses."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil
import torch

from otnn.encoder.device import DeviceConfig, resolve_device_config
from otnn.encoder.hub import resolve_encoder
from otnn.errors import OtnnError


class CorpusFile(NamedTuple):
    pattern: str
    separator: str
    text_column: str


class Timing(NamedTuple):
    seconds: float
    background_cpu_seconds: float


ENCODERS = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "bert": "google-bert/bert-base-uncased"}
CORPORA = {
    "ethos": CorpusFile("ethos/Ethos*Binary.csv", ";", "comment"),
    "toxcom": CorpusFile("toxcom/train*.csv", ",", "comment_text"),
}
BATCH_SIZE = 32
MAX_LENGTH = 128
WARMUP_STEPS = 4
_WARMUP_TEXT_COUNT = 8 * BATCH_SIZE
_MAX_CORPUS_ROWS = 5000


@dataclass(frozen=True)
class Workload:
    encoder_name: str
    corpus_name: str
    corpora_directory: Path
    device: str
    scratch_directory: Path
    """Shared by all contenders of one benchmark run."""
    timings: list[Timing] = field(default_factory=list)

    @property
    def encoder_directory(self) -> Path:
        return resolve_encoder(ENCODERS[self.encoder_name], Path.cwd()).directory

    @property
    def device_config(self) -> DeviceConfig:
        return resolve_device_config(self.device)

    def read_texts(self, batch_count: int) -> tuple[list[str], list[str]]:
        """Return warm-up texts and other texts to time, in a fixed random order. A short corpus is repeated."""
        texts = read_corpus_texts(self.corpora_directory, self.corpus_name).sample(frac=1, random_state=0).tolist()
        repeated_texts = itertools.cycle(texts[_WARMUP_TEXT_COUNT:])
        timed_count = BATCH_SIZE * self.scale_batch_count(batch_count)
        return texts[:_WARMUP_TEXT_COUNT], list(itertools.islice(repeated_texts, timed_count))

    def scale_batch_count(self, batch_count: int) -> int:
        """Scale a count that suits a base-size encoder on a CPU: by 2 for MiniLM, and by 10 on a GPU."""
        encoder_factor = 2 if self.encoder_name == "minilm" else 1
        device_factor = 1 if self.device == "cpu" else 10
        return batch_count * encoder_factor * device_factor

    def measure_seconds(self, function: Callable[[], object]) -> float:
        stop_timer = self.start_timer()
        function()
        return stop_timer()

    def start_timer(self) -> Callable[[], float]:
        """Return a function that waits for the device's queued work, and returns the seconds since this call."""
        device = self.device_config.device
        _synchronize_device(device)
        start_background_seconds = _read_background_cpu_seconds()
        start_time = time.perf_counter()

        def stop_timer() -> float:
            _synchronize_device(device)
            seconds = time.perf_counter() - start_time
            self.timings.append(Timing(seconds, _read_background_cpu_seconds() - start_background_seconds))
            return seconds

        return stop_timer

    def compute_background_load(self) -> float:
        """Return the fraction of the CPUs that other processes used during the timed intervals."""
        if not self.timings:
            return 0.0
        seconds = sum(timing.seconds for timing in self.timings)
        background_seconds = sum(timing.background_cpu_seconds for timing in self.timings)
        return max(background_seconds, 0) / seconds / psutil.cpu_count()


def read_corpus_texts(corpora_directory: Path, corpus_name: str) -> pd.Series:
    corpus_file = CORPORA[corpus_name]
    path = next(corpora_directory.glob(corpus_file.pattern), None)
    if path is None:
        raise OtnnError(
            f"--corpora {corpora_directory} has no {corpus_file.pattern}. "
            "Add the file, or select another corpus with --only in the CPU benchmark."
        )
    return pd.read_csv(path, sep=corpus_file.separator, nrows=_MAX_CORPUS_ROWS)[corpus_file.text_column]


def split_into_batches(texts: list[str], batch_size: int = BATCH_SIZE) -> list[list[str]]:
    return [list(batch) for batch in itertools.batched(texts, batch_size)]


def _synchronize_device(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def _read_background_cpu_seconds() -> float:
    """Return the machine's busy CPU time, less that of this process and its descendants."""
    machine_times = psutil.cpu_times()
    current_process = psutil.Process()
    process_times = [process.cpu_times() for process in (current_process, *current_process.children(recursive=True))]
    own_seconds = sum(
        times.user + times.system + times.children_user + times.children_system for times in process_times
    )
    return machine_times.user + machine_times.nice + machine_times.system - own_seconds
