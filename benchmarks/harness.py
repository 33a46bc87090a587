"""Running each contender in a separate process, and storing its measurement."""

import logging
import multiprocessing
import resource
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from pydantic import Field

from benchmarks.workload import Workload
from otnn.encoder.device import resolve_device_config
from otnn.errors import OtnnError
from otnn.process import tune_allocator
from otnn.storage.files import read_json, write_json
from otnn.storage.records import Record

MAX_BACKGROUND_LOAD = 0.04


@dataclass(frozen=True)
class Contender:
    name: str
    measure: Callable[[Workload], Any]
    """Returns a throughput, a dictionary of named values, or None if this machine cannot run the contender."""
    tunes_allocator: bool = False
    """Set it for a contender that calls otnn in process, so that it has the allocator settings of otnn's commands."""


class Measurement(Record):
    value: Any = Field(alias="rate")
    peak_megabytes: int = Field(alias="megabytes")
    is_disturbed: bool = Field(alias="disturbed")
    """Whether other processes used more than `MAX_BACKGROUND_LOAD` of the CPUs while it was timed."""


class MeasurementStore:
    """Saves each measurement to `path`, so that an interrupted run resumes. A later run repeats disturbed ones."""

    def __init__(self, path: Path | None, machine_description: str) -> None:
        self._path = path
        self._content = read_json(path) if path and path.exists() else {"machine": machine_description}
        if self._content["machine"] != machine_description:
            raise OtnnError(f"--out {path} was measured on {self._content['machine']} Choose another file.")

    def load_or_measure(self, section_title: str, workload: Workload, contender: Contender) -> Measurement:
        key = f"{section_title}: {workload.encoder_name}, {workload.corpus_name}, {contender.name}"
        if key in self._content:
            stored_measurement = Measurement.model_validate(self._content[key])
            if not stored_measurement.is_disturbed:
                return stored_measurement
        measurement = run_in_subprocess(_measure_contender, contender, workload)
        self._content[key] = measurement.to_dict()
        print(key, self._content[key], file=sys.stderr)
        if self._path:
            write_json(self._path, self._content)
        return measurement


def run_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a new process, forked from a server that has only imported the slow modules."""
    with ProcessPoolExecutor(1, mp_context=_get_process_context(), initializer=_silence_libraries) as pool:
        return pool.submit(function, *arguments).result()


def get_peak_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def describe_machine(device_name: str) -> str:
    device_config = resolve_device_config(device_name)
    device = device_config.device
    if device.type == "cuda":
        processor_name = torch.cuda.get_device_name(device)
    else:
        processor_name = torch.cpu.get_capabilities().get("cpu_name")
    return (
        f"{processor_name} ({device}), {torch.get_num_threads()} threads, "
        f"matrix multiplications in {device_config.dtype}, "
        f"torch {torch.__version__}, transformers {transformers.__version__}."
    )


@cache
def _get_process_context() -> Any:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "transformers.models.bert.modeling_bert"])
    return context


def _silence_libraries() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    transformers.logging.disable_progress_bar()


def _measure_contender(contender: Contender, workload: Workload) -> Measurement:
    if contender.tunes_allocator:
        tune_allocator()
    torch.manual_seed(0)
    value = contender.measure(workload)
    return Measurement(
        value=value,
        peak_megabytes=_measure_peak_bytes(workload.device_config.device) >> 20,
        is_disturbed=workload.compute_background_load() > MAX_BACKGROUND_LOAD,
    )


def _measure_peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    scopes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return max(get_peak_bytes(resource.getrusage(scope)) for scope in scopes)
