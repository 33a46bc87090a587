"""The process-wide tuning of the command line, each in a new interpreter."""

import os
import subprocess
import sys

EXIT_SCRIPT = """
import atexit, threading, time
from otnn.process import run_and_exit

def run_command():
    atexit.register(print, "exit handler")
    threading.Thread(target=lambda: (time.sleep(0.1), print("thread"))).start()
    return 3

run_and_exit(run_command)
"""


def run_script(script):
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    return subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)


def test_run_and_exit_joins_threads_runs_exit_handlers_and_flushes_output():
    result = run_script(EXIT_SCRIPT)
    assert (result.returncode, result.stdout, result.stderr) == (3, "thread\nexit handler\n", "")


def test_run_and_exit_reports_exception():
    result = run_script("from otnn.process import run_and_exit; run_and_exit(lambda: 1 / 0)")
    assert result.returncode == 1 and "ZeroDivisionError" in result.stderr


def test_import_without_dependency_leaves_dependency_importable():
    script = """
import sys
from otnn.process import import_without_dependency

import_without_dependency("statistics", "_statistics")
print("statistics" in sys.modules, "_statistics" in sys.modules)
import _statistics
"""
    result = run_script(script)
    assert (result.returncode, result.stdout) == (0, "True False\n"), result.stderr
