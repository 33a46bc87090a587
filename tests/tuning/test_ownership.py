"""Two clients on one study storage. Each is a thread with its own cache and client id."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from otnn.progress import ignore_progress
from otnn.settings.schema import SearchRange, TuneSettings
from otnn.storage.cache import ArtifactCache
from otnn.tuning import export, ownership, study
from otnn.tuning.definition import StudyDefinition
from otnn.tuning.records import STUDY_FILE, StudyRecord
from otnn.tuning.space import SearchSpace

TIMEOUT_SECONDS = 1.0
TRIAL_COUNT = 3


class RecordingExecutor:
    """Calls `on_trial` in place of training."""

    def __init__(self, on_trial=lambda: None):
        self.numbers = []
        self._on_trial = on_trial

    def run_jobs(self, jobs):
        for job in jobs:
            self.numbers.append(job.number)
            self._on_trial()
            yield job, np.array([[0.8, 0.2], [0.3, 0.7]])


@pytest.fixture
def run_client(tmp_path, monkeypatch):
    monkeypatch.setattr(ownership, "HEARTBEAT_INTERVAL_SECONDS", 0.05)
    monkeypatch.setattr(ownership, "HEARTBEAT_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
    monkeypatch.setattr(export, "_write_plots", lambda *arguments: None)
    definition = StudyDefinition(
        title="shared",
        create_spec=lambda values: SimpleNamespace(key="spec"),
        space=SearchSpace.create({"ot.k": SearchRange(choices=(1, 2, 3))}, {"ot.k": 2}, 10),
        settings=TuneSettings(trials=TRIAL_COUNT),
        validation_labels=np.array([0, 1]),
        target_note="",
    )

    def run_client(client_id, executor):
        directory = study.run_study(
            definition,
            storage_url=f"sqlite:///{tmp_path / 'optuna.db'}",
            executor=executor,
            cache=ArtifactCache(tmp_path / client_id),
            create_lock=lambda name: nullcontext(),
            client_id=client_id,
            progress=ignore_progress,
        )
        trials = StudyRecord.read(directory / STUDY_FILE).trials
        assert [trial.state for trial in trials] == ["complete"] * TRIAL_COUNT
        assert trials[0].params == {"ot.k": 2}
        assert {trial.params["ot.k"] for trial in trials} == {1, 2, 3}

    return run_client


def test_live_clients_trial_is_awaited_and_not_retried(run_client):
    trial_started = threading.Event()

    def outlast_timeout():
        trial_started.set()
        while len(second_executor.numbers) < TRIAL_COUNT - 1 and not second_future.done():
            time.sleep(0.05)
        time.sleep(2 * TIMEOUT_SECONDS)

    def run_second_client():
        trial_started.wait(60)
        run_client("second", second_executor)

    first_executor, second_executor = RecordingExecutor(outlast_timeout), RecordingExecutor()
    with ThreadPoolExecutor() as pool:
        second_future = pool.submit(run_second_client)
        run_client("first", first_executor)
        second_future.result()

    assert (first_executor.numbers, second_executor.numbers) == ([0], [1, 2])


@pytest.mark.parametrize(
    ("exception", "next_client_id", "expected_numbers"),
    [(SystemExit, "first", [0, 1, 2]), (KeyboardInterrupt, "second", [0, 1, 2]), (SystemExit, "second", [1, 2, 0])],
)
def test_dead_clients_trial_is_retried(exception, next_client_id, expected_numbers, run_client):
    def raise_exception():
        raise exception

    with pytest.raises(exception):
        run_client("first", RecordingExecutor(raise_exception))
    executor = RecordingExecutor()

    run_client(next_client_id, executor)

    assert executor.numbers == expected_numbers
