"""Which client runs a trial, so that several clients can share a storage and retry only a dead client's trials."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import optuna
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial
from sqlalchemy.exc import SQLAlchemyError

from otnn.tuning.storage import get_trial_id

HEARTBEAT_INTERVAL_SECONDS = 5.0
HEARTBEAT_TIMEOUT_SECONDS = 60.0
_OWNER_ATTRIBUTE = "otnn:owner"
_RELEASED = ""


class TrialOwnership:
    """One client's view of a study's running trials.

    The caller must hold a lock that excludes every other process with the same `client_id`.
    """

    def __init__(self, storage: RDBStorage, study: optuna.Study, client_id: str) -> None:
        self._storage = storage
        self._study = study
        self._study_id = storage.get_study_id_from_name(study.study_name)
        self._client_id = client_id
        self._observations: dict[int, tuple[object, float]] = {}
        """By trial number: its owner's last heartbeat, and the local time at which that value was first read."""

    def claim_trial(self, number: int) -> None:
        self._set_owner(number, self._client_id)

    def release_trial(self, number: int) -> None:
        """Let any client take the trial without waiting for the timeout."""
        self._set_owner(number, _RELEASED)

    def is_owner(self, trial: FrozenTrial) -> bool:
        return trial.system_attrs.get(_OWNER_ATTRIBUTE) == self._client_id

    def is_abandoned(self, trial: FrozenTrial) -> bool:
        """Return whether no live client runs `trial`. This process must not be running it.

        The timeout is measured on this machine's clock, so the clients' clocks need not agree.
        """
        owner = trial.system_attrs.get(_OWNER_ATTRIBUTE)
        if owner in (self._client_id, _RELEASED):
            return True
        heartbeat = owner, self._storage.get_study_system_attrs(self._study_id).get(_format_heartbeat_key(owner))
        if trial.number not in self._observations or self._observations[trial.number][0] != heartbeat:
            self._observations[trial.number] = heartbeat, time.monotonic()
        return time.monotonic() - self._observations[trial.number][1] > HEARTBEAT_TIMEOUT_SECONDS

    @contextmanager
    def send_heartbeats(self) -> Iterator[None]:
        """Update this client's heartbeat from a thread until the block exits."""
        stop_event = threading.Event()

        def send_until_stopped() -> None:
            key = _format_heartbeat_key(self._client_id)
            while not stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
                # The main thread reports a lasting failure of the storage.
                with suppress(SQLAlchemyError, optuna.exceptions.StorageInternalError):
                    self._storage.set_study_system_attr(self._study_id, key, time.time())

        thread = threading.Thread(target=send_until_stopped, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()

    def _set_owner(self, number: int, owner: str) -> None:
        self._storage.set_trial_system_attr(get_trial_id(self._storage, self._study, number), _OWNER_ATTRIBUTE, owner)


def _format_heartbeat_key(client_id: str | None) -> str:
    return f"otnn:heartbeat:{client_id}"
