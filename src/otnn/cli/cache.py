"""`otnn cache prune`."""

from collections import Counter

from otnn.project.cache_pruning import delete_paths, find_unreferenced_paths, has_unfinished_pipeline, measure_bytes
from otnn.project.paths import Project


def run_prune(dry_run: bool) -> None:
    project = Project.find_current()
    unreferenced_paths = find_unreferenced_paths(project)
    total_byte_count = measure_bytes(project.cache.root)
    if not dry_run:
        delete_paths(project.cache, (unreferenced.path for unreferenced in unreferenced_paths))

    byte_counts: Counter[str] = Counter()
    for category, _, byte_count in unreferenced_paths:
        byte_counts[category] += byte_count
    verb = "Would free" if dry_run else "Freed"
    print(f"{verb} {_format_size(byte_counts.total())} of the cache's {_format_size(total_byte_count)}.")
    for category, byte_count in byte_counts.items():
        print(f"  {category}: {_format_size(byte_count)}")
    if has_unfinished_pipeline(project):
        print("Every run and checkpoint is kept, because the last `dvc repro` has not finished training.")


def _format_size(byte_count: int) -> str:
    return f"{byte_count / 1e6:,.1f} MB"
