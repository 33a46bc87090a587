"""The promotion history. The registry and the archive each store it, and each is restored from the other."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from otnn.errors import OtnnError
from otnn.registry.archive import ChampionArchive
from otnn.registry.events import build_champion_stack, create_timestamp, merge_events
from otnn.registry.records import HISTORY_FILE, HistoryRecord, PromotionAction, PromotionEvent
from otnn.registry.registered_model import CHAMPION, RegisteredModel, get_run_key

logger = logging.getLogger(__name__)

_EVENT_TAG_PREFIX = "otnn.history."


class ChampionUnavailableError(OtnnError):
    """The history names a champion whose weights are in neither the registry nor the archive."""


@dataclass(frozen=True)
class PromotionHistory:
    archive: ChampionArchive

    @property
    def model(self) -> RegisteredModel:
        return self.archive.model

    def read_events(self) -> list[PromotionEvent]:
        """Return the events of the archive and of the registry, oldest first."""
        return merge_events(self._read_local_events(), self._read_registry_events())

    def sync_events(self) -> list[PromotionEvent]:
        """Write all events to both stores, record a champion that was set in MLflow, and return the events.

        Raises:
            ChampionUnavailableError: The registry cannot be restored. Neither store's history has changed.
        """
        self.restore_registry()
        events = self.read_events()
        champion = self.model.find_by_alias(CHAMPION)
        if champion and not self._is_last_champion(champion, events):
            note = "The alias was set in MLflow, or kept there when two histories were merged."
            events = self._append_event(events, "alias", champion, note)
        self._update_archive(events, changed_paths=[])
        return events

    def restore_registry(self) -> None:
        """Apply the events that the registry lacks: it was lost, or the archive was updated by `git pull`.

        Versions are restored first and events last, so that an interrupted call is repeated.

        Raises:
            ChampionUnavailableError: The last event is among those, and its model cannot be registered.
        """
        local_events, registry_events = self._read_local_events(), self._read_registry_events()
        registry_timestamps = {event.timestamp for event in registry_events}
        missing_events = [event for event in local_events if event.timestamp not in registry_timestamps]
        if not missing_events:
            return
        last_event = merge_events(local_events, registry_events)[-1]
        run_keys = [event.run_key for event in sorted(missing_events, key=lambda event: event.version_number)]
        self._register_archived_runs(
            [key for key in dict.fromkeys(run_keys) if key == last_event.run_key or not self.model.was_deleted(key)]
        )
        if last_event in missing_events:
            self._restore_champion(local_events, registry_events)
        for event in missing_events:
            self._write_registry_event(event)

    def set_champion(self, version: ModelVersion, action: PromotionAction, note: str) -> None:
        """Archive `version`, point the champion alias at it, and record the event. Call `sync_events` first."""
        changed_paths = self.archive.add_version(version)
        self.model.set_alias(CHAMPION, version)
        self.model.set_version_tag(version, action, note)
        self._update_archive(self._append_event(self.read_events(), action, version, note), changed_paths)

    def get_previous_champion(self) -> ModelVersion:
        """Return the version that a rollback restores. If it was deleted, it is registered again from the archive."""
        stack = build_champion_stack(self.read_events())
        if len(stack) < 2:
            raise OtnnError(f"{self.model.name} has no earlier champion on record to roll back to.")
        event = stack[-2]
        self._register_archived_runs([event.run_key])
        if version := self.find_version(event):
            return version
        raise OtnnError(
            f"The earlier champion of {self.model.name} (run key {event.run_key}) is in neither MLflow nor DVC. "
            f"Have it pushed with `dvc push`, or choose a version with `otnn promote {self.model.name} --version V`."
        )

    def find_version(self, event: PromotionEvent) -> ModelVersion | None:
        """Return the version that `event` made the champion, or else the first version of the same run."""
        versions = [version for version in self.model.list_versions() if get_run_key(version) == event.run_key]
        return min(versions, key=lambda version: int(version.version) != event.version_number, default=None)

    def _is_last_champion(self, version: ModelVersion, events: list[PromotionEvent]) -> bool:
        recorded_version = self.find_version(events[-1]) if events else None
        return recorded_version is not None and recorded_version.version == version.version

    def _register_archived_runs(self, run_keys: list[str]) -> None:
        for run in self.archive.load_runs([key for key in run_keys if not self.model.find_by_run_key(key)]):
            try:
                self.model.register_run(run)
            except OtnnError as error:
                logger.warning("%s Restore it with `dvc checkout --force %s.dvc`.", error, run.directory)

    def _restore_champion(self, local_events: list[PromotionEvent], registry_events: list[PromotionEvent]) -> None:
        """Move the alias to the archive's champion, unless the registry has a choice that the archive has not seen."""
        version = self.find_version(local_events[-1])
        if version is None:
            raise ChampionUnavailableError(
                f"The champion of {self.model.name} (run key {local_events[-1].run_key}) is in neither MLflow nor DVC. "
                "Have it pushed with `dvc push`."
            )
        champion = self.model.find_by_alias(CHAMPION)
        is_fast_forward = merge_events(local_events, registry_events) == local_events
        if champion is None or (is_fast_forward and self._is_last_champion(champion, registry_events)):
            self.model.set_alias(CHAMPION, version)

    def _append_event(
        self, events: list[PromotionEvent], action: PromotionAction, version: ModelVersion, note: str
    ) -> list[PromotionEvent]:
        event = PromotionEvent(
            timestamp=create_timestamp(events),
            action=action,
            run_key=get_run_key(version),
            version_number=int(version.version),
            note=note,
        )
        self._write_registry_event(event)
        return [*events, event]

    def _update_archive(self, events: list[PromotionEvent], changed_paths: list[Path]) -> None:
        """Write `events` and the rollback targets that the archive lacks, and put them under version control."""
        if not events:
            return
        if events != self._read_local_events():
            for event in build_champion_stack(events):
                if not self.archive.contains(event.run_key) and (version := self.find_version(event)):
                    with suppress(OtnnError):  # A model that otnn did not log has no run directory to archive.
                        changed_paths = changed_paths + self.archive.add_version(version)
            history_path = self.archive.directory / HISTORY_FILE
            HistoryRecord(format=HistoryRecord.CURRENT_FORMAT, events=events).write(history_path)
            changed_paths = [*changed_paths, history_path]
        self.archive.version_control.track(self.archive.directory, changed_paths)

    def _read_local_events(self) -> list[PromotionEvent]:
        path = self.archive.directory / HISTORY_FILE
        return merge_events(HistoryRecord.read(path).events, []) if path.exists() else []

    def _read_registry_events(self) -> list[PromotionEvent]:
        values = [value for name, value in self.model.fetch_tags().items() if name.startswith(_EVENT_TAG_PREFIX)]
        return merge_events([PromotionEvent.model_validate_json(value) for value in values], [])

    def _write_registry_event(self, event: PromotionEvent) -> None:
        tag_suffix = event.timestamp.replace(":", "").partition("+")[0]
        self.model.set_tag(_EVENT_TAG_PREFIX + tag_suffix, json.dumps(event.to_dict(), ensure_ascii=False))
