"""Real `otnn` processes, forked from a server that has imported the libraries once."""

import multiprocessing
import os

from otnn.cli.main import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "otnn.tracking.models",
        "otnn.runs.execute",
        "otnn.tuning.study",
        "mlflow.store.tracking.sqlalchemy_store",
        "mlflow.store.model_registry.sqlalchemy_store",
        "sentence_transformers",
        "ot",
    ]
)


class ForkedCommand(_CONTEXT.Process):
    """An `otnn` command in its own process group, which appends its standard output and error to the two paths."""

    def __init__(self, arguments, directory, environment, stdout_path, stderr_path):
        super().__init__()
        self.arguments = list(map(str, arguments))
        self.directory = directory
        self.environment = os.environ | environment
        self.output_paths = {1: stdout_path, 2: stderr_path}
        self.start()

    def run(self):
        os.setsid()
        os.chdir(self.directory)
        os.environ.clear()
        os.environ.update(self.environment)
        for descriptor, path in self.output_paths.items():
            os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), descriptor)
        main(self.arguments)

    def wait(self):
        self.join()
        return self.exitcode
