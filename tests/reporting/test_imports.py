import subprocess
import sys

import pytest

IMPORT_SCRIPT = """
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
    importlib.import_module(module.name)
print(*sys.modules)
"""
ORCHESTRATION_MODULES = {"mlflow", "optuna", "dvc", "otnn.pipeline", "otnn.project", "otnn.loading"}


@pytest.mark.parametrize(
    ("package", "expected_module", "forbidden_modules"),
    [
        ("otnn.evaluation", "otnn.evaluation.embedding_spaces", {"matplotlib.figure", "otnn.reporting"}),
        ("otnn.reporting", "otnn.reporting.sections.classes", {"torch", "otnn.inference.model", "otnn.papers"}),
    ],
)
def test_package_does_not_import_forbidden_modules(package, expected_module, forbidden_modules):
    process = subprocess.run([sys.executable, "-c", IMPORT_SCRIPT, package], capture_output=True, text=True)
    modules = set(process.stdout.split())
    assert expected_module in modules, process.stderr
    assert not modules & (forbidden_modules | ORCHESTRATION_MODULES)
