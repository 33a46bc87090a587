"""Training a method without a project."""

from synthetic_corpora import FAST_SETTINGS

from otnn.methods.catalog import find_method
from otnn.runs.data_cache import attach_data, select_run_data
from otnn.runs.directory import Run
from otnn.runs.jobs import JobFailure, TrainingJob
from otnn.runs.spec import RunSpec
from otnn.runs.train import create_task as create_task_for_spec
from otnn.settings.keys import validate_settings
from otnn.storage.cache import ArtifactCache
from otnn.training.context import ExecutionContext


def create_spec(directory, encoder, method_name, data, overrides=(), seed=0):
    """`directory` is both the cache and the project whose `methods/` is searched."""
    method = find_method(method_name, directory)
    values = (
        FAST_SETTINGS | {"train.encoder": str(encoder), "train.freeze": 0, "train.cuda_graphs": True} | dict(overrides)
    )
    spec = RunSpec.create(method_name, method, method.resolve_settings(validate_settings({}), values), seed, directory)
    return attach_data(spec, data, ArtifactCache(directory))


def create_task(directory, encoder, method_name, data, overrides=(), **context_options):
    spec = create_spec(directory, encoder, method_name, data, overrides)
    context = ExecutionContext(ArtifactCache(directory), **context_options)
    return create_task_for_spec(spec, select_run_data(spec, data), context, directory / "checkpoints")


def train_run(directory, encoder, method_name, data, overrides=(), seed=0, **context_options):
    """Return the run, from or into the cache in `directory`, or its `JobFailure`."""
    job = TrainingJob(create_spec(directory, encoder, method_name, data, overrides, seed))
    result = job.try_run(ExecutionContext(ArtifactCache(directory), **context_options))
    return result if isinstance(result, JobFailure) else Run(result)
