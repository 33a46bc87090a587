"""Jobs: units of work that an executor runs, each of which can fail without stopping the others."""

import gc
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, override

from otnn.encoder.hardware import clear_hardware_profiles, detect_hardware_profile, resolve_device_spec
from otnn.errors import DivergedError, OtnnError, UnsupportedRunError
from otnn.process import set_thread_count
from otnn.runs.spec import RunSpec
from otnn.storage.cache import is_intact
from otnn.storage.files import remove_path
from otnn.training.context import ExecutionContext

_OUT_OF_MEMORY_MARKERS = ("out of memory", "allocate memory", "CUBLAS_STATUS_ALLOC_FAILED")


class HardwareMismatchError(OtnnError):
    """The device that a job would run on is not the one in its cache key."""


@dataclass(frozen=True)
class JobFailure:
    status: Literal["skipped", "failed"]
    reason: str


@dataclass(frozen=True)
class Job(ABC):
    spec: RunSpec

    @abstractmethod
    def run(self, context: ExecutionContext) -> Any: ...

    @abstractmethod
    def get_checkpoint_directory(self, context: ExecutionContext) -> Path: ...

    def try_run(self, context: ExecutionContext) -> Any:
        """Return the result of `run`, or a `JobFailure` if the fault is specific to this job."""
        try:
            return self.run(context)
        except UnsupportedRunError as error:
            failure = JobFailure("skipped", str(error))
        except DivergedError as error:
            failure = JobFailure("failed", str(error))
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not any(marker in str(error) for marker in _OUT_OF_MEMORY_MARKERS):
                raise
            settings = self.spec.settings.train
            failure = JobFailure(
                "failed",
                f"It ran out of memory. Lower train.batch_size ({settings.batch_size}), "
                f"train.max_length ({settings.max_length}) or compute.workers.",
            )
        _release_gpu_memory()
        remove_path(self.get_checkpoint_directory(context))
        return failure

    def prepare_process(self, context: ExecutionContext) -> None:
        """Call before training: set the thread count, and check that this machine has the device in the key."""
        set_thread_count(context.thread_count)
        if self.spec.device is None:
            return
        settings = self.spec.settings.train
        actual_device = resolve_device_spec(settings.device, settings.precision, detect_hardware_profile)
        if actual_device != self.spec.device:
            clear_hardware_profiles(context.cache)
            raise HardwareMismatchError(
                f"{self.spec.name} was planned for {self.spec.device}, but would run on {actual_device}. "
                "Run the command again; if the workers differ, set train.device and train.precision."
            )


@dataclass(frozen=True)
class TrainingJob(Job):
    """Leaves the run's directory in the cache, and returns its path."""

    @override
    def run(self, context: ExecutionContext) -> Path:
        def build(directory: Path) -> None:
            from otnn.runs.execute import execute_run

            self.prepare_process(context)
            execute_run(self.spec, context, self.get_checkpoint_directory(context), directory)

        return context.cache.get_or_build("runs", self.spec.key, build, self.is_complete)

    @override
    def get_checkpoint_directory(self, context: ExecutionContext) -> Path:
        return context.cache.get_scratch_directory("runs", self.spec.key)

    def is_complete(self, directory: Path) -> bool:
        return is_intact(directory) and (not self.spec.keep_model or (directory / "model").is_dir())


def _release_gpu_memory() -> None:
    """Return a failed job's memory to the device, for the workers that share it."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
