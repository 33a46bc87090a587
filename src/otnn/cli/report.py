"""`otnn report`."""

from otnn.cli.stage import run_stage
from otnn.pipeline.plan import load_settings
from otnn.project.paths import Project


def run_report(publish: bool, name: str | None) -> None:
    run_stage("report")
    project = Project.find_current()
    print((project.build_directory / "report" / "results.txt").read_text(encoding="utf-8"))
    print("Report: build/report/report.html")
    if publish or name:
        from otnn.pipeline.publish import publish_results  # Takes seconds to import, which would delay settings errors.

        page_path = publish_results(project, load_settings(project), name)
        print(f"Published: {page_path.relative_to(project.root)}")
