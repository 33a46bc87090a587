import io
import logging
import sys
from types import SimpleNamespace

import pytest

from otnn.cli.main import run
from otnn.progress import ProgressBar, write_message


class TerminalStream(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr("tqdm.std.time", lambda: clock.seconds)
    return clock


def test_progress_bar_restarts_estimate_after_pruned_trial(clock, capsys):
    progress = ProgressBar()
    for seconds, done in [(0, 1), (20, 21), (1000, 1), (1020, 21)]:
        clock.seconds = seconds
        progress("Training", done, 61)
    assert capsys.readouterr().err == "  Training: 21/61, 00:40 left\n" * 2


def test_progress_bar_writes_periodic_plain_lines_to_log(clock, capsys):
    progress = ProgressBar()
    for step in range(41):
        clock.seconds = step
        progress("Rows", step * 100, None)
        progress("Batch", step, 40)
        if step == 20:
            write_message("message")
    assert capsys.readouterr().err == "  Rows: 1,500\nmessage\n  Rows: 3,000\n"


def test_progress_bar_draws_and_erases_bar_on_terminal(clock, monkeypatch):
    monkeypatch.setattr(sys, "stderr", TerminalStream())
    progress = ProgressBar()
    for step in range(5):
        clock.seconds = step
        progress("Training", step, 4)
    output = sys.stderr.getvalue()
    assert "2/4, 00:02 left" in output and "\n" not in output
    visible_line = ""
    for segment in output.split("\r"):
        visible_line = segment + visible_line[len(segment) :]
    assert visible_line.isspace()


def test_cli_logs_info_to_stderr_and_removes_handler(monkeypatch, capsys):
    logger = logging.getLogger("otnn.example")
    monkeypatch.setattr("otnn.cli.stage.run_stage", lambda name: logger.info("Running %s", name))
    assert run(["stage", "train"]) == 0
    logger.info("after the command")
    assert capsys.readouterr() == ("", "Running train\n")
    assert not logging.getLogger("otnn").handlers
