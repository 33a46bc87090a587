"""The index of `build/runs`: each requested run, and whether it finished."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from otnn.runs.directory import Run
from otnn.runs.ranking import Candidate, sort_candidates
from otnn.storage.files import read_json, write_json
from otnn.storage.records import Record

type Role = Literal["main", "untuned", "ablation", "label-count", "ce-knn-k"]


class RunIndexEntry(Record):
    """One requested run."""

    source: str
    target: str
    name: str
    method: str
    seed: int
    role: Role = "main"
    base_name: str = Field("", alias="base")
    """The entry of `methods` that it derives from."""
    varied_settings: dict[str, Any] = Field({}, alias="varied")
    """The settings in which an analysis's run differs from that entry."""
    family: str = ""
    """Empty unless the run is a candidate for registration."""
    split_path: str = Field("", alias="split")
    """The directory of its rows, relative to `build/splits`."""
    status: Literal["finished", "skipped", "failed"] = "finished"
    reason: str = ""

    @property
    def path(self) -> str:
        return f"{self.source}-to-{self.target}/{self.name}/seed-{self.seed}"


@dataclass(frozen=True)
class RunIndex:
    directory: Path
    entries: list[RunIndexEntry]

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(directory, [RunIndexEntry.model_validate(entry) for entry in read_json(directory / "index.json")])

    def save(self) -> None:
        write_json(self.directory / "index.json", [entry.model_dump(mode="json") for entry in self.entries])

    def get_run(self, entry: RunIndexEntry) -> Run:
        return Run(self.directory / entry.path)

    @property
    def finished(self) -> list[RunIndexEntry]:
        return [entry for entry in self.entries if entry.status == "finished"]

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(entry.target for entry in self.finished))

    def list_candidates(self, target: str) -> list[Candidate]:
        """Return the target's candidates for registration, best first."""
        groups = group_candidate_entries(entry for entry in self.finished if entry.target == target)
        return sort_candidates(
            Candidate(entries[0].source, entries[0].name, entries[0].family, list(map(self.get_run, entries)))
            for entries in groups
        )

    def rank_candidates(self, target: str) -> list[Run]:
        """Return the runs to register, best first: each family's best that kept its weights."""
        best_by_family: dict[str, Run] = {}
        for candidate in self.list_candidates(target):
            if candidate.runs[0].model_directory:
                best_by_family.setdefault(candidate.family, candidate.runs[0])
        return list(best_by_family.values())


def group_candidate_entries(entries: Iterable[RunIndexEntry]) -> list[list[RunIndexEntry]]:
    """Group the entries that compete for registration, so that those of one group differ only in their seed."""
    groups: dict[tuple[str, str, str], list[RunIndexEntry]] = {}
    for entry in entries:
        if entry.family:
            groups.setdefault((entry.source, entry.target, entry.name), []).append(entry)
    return list(groups.values())
