"""The progress callback of long-running operations, and its display on standard error."""

import logging
import sys
import threading
from collections.abc import Callable
from typing import Any, override

from tqdm import tqdm

type ProgressCallback = Callable[[str, int, int | None], None]
"""Receives the title of an operation, the completed unit count and the total unit count, if known."""

TERMINAL_INTERVAL_SECONDS = 0.2
LOG_INTERVAL_SECONDS = 15.0


def ignore_progress(title: str, done: int, total: int | None) -> None:
    """Discard a progress update."""


def write_message(message: str) -> None:
    """Write a line to the current `sys.stderr`, above any active progress bar."""
    _TerminalMeter.write(message, file=sys.stderr)
    sys.stderr.flush()


class StderrHandler(logging.Handler):
    """A logging handler that passes each message to `write_message`."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        write_message(self.format(record))


def format_duration(seconds: float) -> str:
    """Format `seconds` in seconds, minutes or hours, depending on its magnitude."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


class ProgressBar:
    """A `ProgressCallback` that shows a tqdm bar on a terminal, and a periodic line on any other stream."""

    def __init__(self) -> None:
        self._meters: dict[str, tqdm] = {}  # By title, outermost operation first.

    def __call__(self, title: str, done: int, total: int | None) -> None:
        if title in self._meters:
            self._close_nested_meters(title)
            # A decreasing count means that the previous operation stopped early, as a pruned trial does.
            if done < self._meters[title].n:
                self._meters.pop(title).close()
        if title not in self._meters:
            self._meters[title] = _create_meter(title, done, total)
        meter = self._meters[title]
        if total is not None and done >= total:
            self._meters.pop(title).close()
        else:
            meter.total = total
            meter.update(done - meter.n)

    def _close_nested_meters(self, title: str) -> None:
        while next(reversed(self._meters)) != title:
            _, meter = self._meters.popitem()
            meter.close()


class _TerminalMeter(tqdm):
    # tqdm's default lock is a named semaphore, which Python reports as leaked after a signal.
    _lock = threading.RLock()
    monitor_interval = 0

    @override
    def close(self) -> None:
        self.clear()  # tqdm does not erase a bar that only `write` has drawn.
        super().close()


class _LogMeter(_TerminalMeter):
    """A meter that writes complete lines, without carriage returns or cursor movements."""

    @override
    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:  # tqdm passes an empty message to erase the bar.
            print(self, file=self.fp, flush=True)
        return False

    @override
    def clear(self, nolock: bool = False) -> None:
        pass

    @override
    def refresh(self, nolock: bool = False, lock_args: Any = None) -> None:
        if not nolock:  # `tqdm.write` redraws all bars with nolock=True, which would repeat the line.
            self.display()


def _create_meter(title: str, done: int, total: int | None) -> tqdm:
    options = {"desc": title, "initial": done, "total": total, "file": sys.stderr}
    options |= {"leave": False, "miniters": 1, "smoothing": 0}
    if sys.stderr.isatty():
        meter_class, interval, bar = _TerminalMeter, TERMINAL_INTERVAL_SECONDS, "|{bar:20}| "
    else:
        meter_class, interval, bar = _LogMeter, LOG_INTERVAL_SECONDS, ""
    counts = bar + "{n:,}/{total:,}, {remaining} left" if total else "{n:,}"
    return meter_class(bar_format="  {desc}: " + counts, mininterval=interval, delay=interval, **options)
