"""Process-wide tuning. The command line and Dask workers apply it; importing or calling the library does not."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Callable
from importlib import import_module
from typing import NoReturn

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_GC_ALLOCATION_THRESHOLD = 100_000


def tune_allocator() -> None:
    """Make glibc reuse large freed blocks, for the rest of this process. It has no effect with another C library.

    By default glibc unmaps each freed tensor, and the next training step takes a page fault for every page.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 1 << 28)
        mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)


def tune_garbage_collector() -> None:
    """Collect less often. Importing torch and MLflow creates a million objects, which each full collection visits."""
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)


def run_and_exit(function: Callable[[], int]) -> NoReturn:
    """Exit with the status that `function` returns, without the seconds that the interpreter takes to free torch.

    Threads are joined, and the exit handlers that `function` registers are run, as in a normal exit.
    """
    exit_status = None

    @atexit.register  # Handlers run in reverse order of registration, so this one runs last.
    def exit_immediately() -> None:
        if exit_status is not None:
            sys.stdout.flush()  # If this fails, the normal exit continues and reports it.
            sys.stderr.flush()
            os._exit(exit_status)

    exit_status = function()
    sys.exit(exit_status)


def import_without_dependency(module_name: str, dependency_name: str) -> None:
    """Import `module_name` as if its optional dependency were not installed. Later imports of that still succeed."""
    if dependency_name in sys.modules:
        return
    sys.modules[dependency_name] = None  # type: ignore[assignment]
    try:
        import_module(module_name)
    finally:
        del sys.modules[dependency_name]


def set_thread_count(thread_count: int | None) -> None:
    """Set torch's number of CPU threads; None keeps its default."""
    if thread_count:
        import torch

        torch.set_num_threads(thread_count)
