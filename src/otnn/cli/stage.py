"""`otnn stage`."""

from importlib import import_module

from otnn.errors import OtnnError
from otnn.pipeline.plan import load_settings
from otnn.process import import_without_dependency
from otnn.project.paths import Project


def run_stage(name: str) -> None:
    """Run the stage that `otnn.pipeline.NAME` defines, in the current project."""
    project = Project.find_current()
    settings = load_settings(project)
    if name != "corpora" and not (project.build_directory / "inputs").is_dir():
        raise OtnnError(f"The stages before {name} have not run. Run `dvc repro`.")
    if name == "report":
        # For its evaluators, which otnn does not use, evaluate would import transformers' pipelines and torch.
        import_without_dependency("evaluate", "transformers")
    import_module(f"otnn.pipeline.{name}").run_stage(project, settings)
