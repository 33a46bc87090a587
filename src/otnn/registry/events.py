"""What a sequence of promotion events implies. Events are ordered oldest first."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from otnn.registry.records import PromotionEvent


def merge_events(preferred_events: list[PromotionEvent], other_events: list[PromotionEvent]) -> list[PromotionEvent]:
    """Return the union by timestamp. If both lists have a timestamp, the event of `preferred_events` is kept."""
    events_by_timestamp = {event.timestamp: event for event in (*other_events, *preferred_events)}
    return sorted(events_by_timestamp.values(), key=lambda event: event.timestamp)


def build_champion_stack(events: Sequence[PromotionEvent]) -> list[PromotionEvent]:
    """Return an event for each champion that successive rollbacks would restore, with the current champion's last."""
    stack: list[PromotionEvent] = []
    for event in events:
        if event.action == "rollback":
            del stack[-2:]  # The replaced champion, and the restored one that is appended again.
        stack.append(event)
    return stack


def find_rollback(events: Sequence[PromotionEvent], run_key: str) -> PromotionEvent | None:
    """Return the rollback that replaced the model with `run_key`, unless it has been the champion since."""
    rollback = None
    for previous_event, event in pairwise(events):
        if event.run_key == run_key:
            rollback = None
        elif event.action == "rollback" and previous_event.run_key == run_key:
            rollback = event
    return rollback


def create_timestamp(events: Sequence[PromotionEvent]) -> str:
    """Return the current time, or a time after the last event if that came from a machine whose clock is ahead."""
    time = datetime.now(UTC)
    if events:
        time = max(time, datetime.fromisoformat(events[-1].timestamp) + timedelta(microseconds=1))
    return time.isoformat(timespec="microseconds")
