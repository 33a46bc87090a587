import pytest

from otnn.registry.events import build_champion_stack, create_timestamp, find_rollback
from otnn.registry.records import PromotionEvent


def parse_events(text):
    """Each word is a run key, preceded by `<` for a rollback to it."""
    return [
        PromotionEvent(
            timestamp=f"2999-01-01T00:00:{index:02}.000000+00:00",
            action="rollback" if word.startswith("<") else "promote",
            run_key=word[-1],
            version_number=index,
            note="",
        )
        for index, word in enumerate(text.split())
    ]


@pytest.mark.parametrize(
    ("history", "expected_stack", "expected_rolled_back"),
    [("a b", "ab", ""), ("a b <a", "a", "b"), ("a b c <b <a d", "ad", "bc"), ("a b <a b c", "abc", "")],
)
def test_events_determine_rollback_targets_and_rolled_back_models(history, expected_stack, expected_rolled_back):
    events = parse_events(history)

    assert "".join(event.run_key for event in build_champion_stack(events)) == expected_stack
    assert "".join(key for key in "abcd" if find_rollback(events, key)) == expected_rolled_back


def test_new_event_follows_event_from_fast_clock():
    events = parse_events("a")

    assert create_timestamp(events) > events[-1].timestamp
