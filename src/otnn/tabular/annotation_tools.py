"""The record formats of Label Studio, Prodigy and Argilla, converted to annotators' votes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from otnn.tabular.json_tables import Record

NEGATION_PREFIX = "not "
_RESPONSES_SUFFIX = ".responses"
_NO_CHOICE_LABEL = "none"


class Vote(NamedTuple):
    """One annotator's answers for one text."""

    fields: Record
    """The text and its metadata."""
    answers: Record
    """The label or labels for each question; empty if the text was skipped."""
    negative_labels: tuple[str, ...] = ()
    """The labels that stand for a rejected label, or for no choice."""


class AnnotationTool(NamedTuple):
    name: str
    convert_records: Callable[[Iterable[Record]], Iterable[Vote]]


def identify_tool(record: Record) -> AnnotationTool | None:
    """Return the tool whose export has the keys of `record`."""
    match record:
        case {"data": dict(), "annotations": list()}:
            return _create_tool("Label Studio", _convert_label_studio_task)
        case {"answer": _, "_task_hash": _} if "label" in record or "accept" in record:
            return AnnotationTool("Prodigy", _convert_prodigy_tasks)
        case {"fields": dict(), "responses": _}:
            return _create_tool("Argilla", _convert_nested_argilla_record)
        case {"annotation": _, "annotation_agent": _, "status": _}:
            return _create_tool("Argilla", _convert_argilla_1_record)
    if any(key.endswith(_RESPONSES_SUFFIX) and f"{key}.users" in record for key in record):
        return _create_tool("Argilla", _convert_flat_argilla_record)
    return None


def _create_tool(name: str, convert_record: Callable[[Record], list[Vote]]) -> AnnotationTool:
    return AnnotationTool(name, lambda records: chain.from_iterable(map(convert_record, records)))


def _convert_label_studio_task(task: Record) -> list[Vote]:
    fields = {"id": task.get("id")} | task["data"]
    votes = []
    for annotation in task["annotations"] or ():
        results = () if annotation.get("was_cancelled") or annotation.get("skipped") else annotation["result"]
        answers = {
            result["from_name"]: result["value"][result["type"]]
            for result in results or ()
            if result.get("type") in ("choices", "rating") and "start" not in result["value"]  # "start" marks a span.
        }
        annotator = annotation.get("completed_by")
        annotator_id = annotator.get("id") if isinstance(annotator, dict) else annotator
        votes.append(Vote(fields | {"annotator": annotator_id}, answers))
    return votes or [Vote(fields, {})]


def _convert_prodigy_tasks(tasks: Iterable[Record]) -> Iterator[Vote]:
    """Yield a vote for each choice task, and one for an annotator's binary tasks on one text."""
    binary_groups: dict[tuple[Any, ...], list[Record]] = {}
    task_counts: Counter[tuple[Any, ...]] = Counter()
    for task in tasks:
        if isinstance(task.get("accept"), list) or not task.get("label"):
            yield _convert_prodigy_choice(task)
            continue
        key = (task.get("_input_hash"), task.get("text"), task.get("_annotator_id"), task.get("_session_id"))
        task_counts[key, task["label"]] += 1  # A second answer for the same label is another vote.
        binary_groups.setdefault((key, task_counts[key, task["label"]]), []).append(task)
    for group in binary_groups.values():
        accepted_labels = sorted(str(task["label"]) for task in group if task["answer"] == "accept")
        rejected_labels = sorted(f"{NEGATION_PREFIX}{task['label']}" for task in group if task["answer"] == "reject")
        yield Vote(_omit_key(group[0], "label"), {"label": accepted_labels or rejected_labels}, tuple(rejected_labels))


def _convert_prodigy_choice(task: Record) -> Vote:
    fields = _omit_key(task, "label")
    if task["answer"] != "accept":
        return Vote(fields, {})
    if task.get("accept") == [] and (task.get("config") or {}).get("choice_style") == "multiple":
        return Vote(fields, {"label": _NO_CHOICE_LABEL}, (_NO_CHOICE_LABEL,))
    return Vote(fields, {"label": task.get("accept")})


def _convert_nested_argilla_record(record: Record) -> list[Vote]:
    fields = {"id": record.get("id")} | (record.get("metadata") or {}) | record["fields"]
    answers_by_user: dict[Any, Record] = {}
    for question, responses in (record["responses"] or {}).items():
        for response in responses or ():
            if response.get("status") in (None, "submitted"):
                answers_by_user.setdefault(response["user_id"], {})[question] = response["value"]
    votes = [Vote(fields | {"annotator": user}, answers) for user, answers in answers_by_user.items()]
    return votes or [Vote(fields, {})]


def _convert_flat_argilla_record(record: Record) -> list[Vote]:
    """Nest the parallel lists `QUESTION.responses`, `QUESTION.responses.users` and `QUESTION.responses.status`."""
    responses = {}
    for key, values in record.items():
        if key.endswith(_RESPONSES_SUFFIX) and values:
            if not isinstance(values, list):
                raise TypeError(f"{key} is not a list")
            statuses = record.get(f"{key}.status") or [None] * len(values)
            responses[key.removesuffix(_RESPONSES_SUFFIX)] = [
                {"value": value, "user_id": user, "status": status}
                for value, user, status in zip(values, record[f"{key}.users"], statuses, strict=True)
            ]
    fields = {key: value for key, value in record.items() if _RESPONSES_SUFFIX not in key}
    return _convert_nested_argilla_record({"fields": fields, "responses": responses})


def _convert_argilla_1_record(record: Record) -> list[Vote]:
    fields = _omit_key(record, "annotation")
    return [Vote(fields, {} if record["status"] == "Discarded" else {"annotation": record["annotation"]})]


def _omit_key(record: Record, omitted_key: str) -> Record:
    return {key: value for key, value in record.items() if key != omitted_key}
