"""The entry point: dispatch to a command's handler, and conversion of errors to messages and exit statuses."""

import errno
import io
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from otnn.cli.parser import build_parser
from otnn.errors import OtnnError, redact_passwords
from otnn.process import run_and_exit, tune_allocator, tune_garbage_collector
from otnn.progress import StderrHandler, write_message

# Libraries wrap a full disk in their own exception types, so only the message identifies it.
_DISK_FULL_MARKERS = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full")


def main(arguments: Sequence[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    tune_allocator()
    tune_garbage_collector()
    run_and_exit(lambda: run(arguments))


def run(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default `sys.argv`, and return its exit status."""
    options = vars(build_parser().parse_args(arguments))
    module_name, function_name = options.pop("handler").split(".")
    try:
        with _log_to_stderr():
            handler = getattr(import_module(f"otnn.cli.{module_name}"), function_name)
            handler(**options)
    except KeyboardInterrupt:
        print("\notnn: Interrupted. Finished work is kept; run the same command to resume.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Otherwise the flush at exit fails too.
        return 141
    except Exception as error:
        write_message(redact_passwords(_format_error(error)))
        return 1
    return 0


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    """Write the INFO messages of the `otnn` logger to standard error for the duration of the block."""
    logger = logging.getLogger("otnn")
    handler = StderrHandler()
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # A root handler that a library installs would repeat each message.
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate


def _format_error(error: Exception) -> str:
    """Return one line for an error that the user can act on, and a traceback for any other."""
    if any(marker in str(error) for marker in _DISK_FULL_MARKERS):
        return "otnn: The disk is full. Nothing stored is damaged: free some space, then run the same command."
    if isinstance(error, OtnnError):
        return "otnn: " + " ".join(str(error).split())
    if isinstance(error, OSError) and error.strerror:
        location = f": {error.filename}" if error.filename else ""
        return f"otnn: {error.strerror}{location}."
    return "".join(traceback.format_exception(error)).rstrip()
