"""The champions that the report compares with. The first stage imports this, so it loads neither pandas nor MLflow."""

from pathlib import Path

from otnn.project.paths import Project
from otnn.registry.records import HISTORY_FILE, HistoryRecord
from otnn.settings.schema import Settings


def find_champion_directories(project: Project, settings: Settings) -> dict[str, Path]:
    """Return each champion's run directory by target. It is named after the run's key, and may not be checked out."""
    prefix = settings.registry.prefix
    directories = {}
    for history_path in sorted(project.promoted_directory.glob(f"{prefix}*/{HISTORY_FILE}")):
        if events := HistoryRecord.read(history_path).events:
            last_event = max(events, key=lambda event: event.timestamp)
            directories[history_path.parent.name.removeprefix(prefix)] = history_path.with_name(last_event.run_key)
    return directories
