"""docs/api.md against the code."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest
import synthetic_corpora

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
DOTTED_NAMES = sorted(set(re.findall(r"\botnn(?:\.\w+)+", PAGE)))
SIGNATURES = re.findall(r"`(otnn(?:\.\w+)+)\(([^`]*)\)`", PAGE)


@pytest.mark.parametrize("name", DOTTED_NAMES)
def test_documented_name_is_importable(name):
    assert pkgutil.resolve_name(name) is not None


@pytest.mark.parametrize(("name", "parameter_list"), SIGNATURES)
def test_documented_signature_has_actual_parameter_names(name, parameter_list):
    documented_names = re.findall(r"(?:^|, )(\w+)", parameter_list)
    parameters = inspect.signature(pkgutil.resolve_name(name)).parameters
    assert documented_names == [parameter for parameter in parameters if parameter != "self"]


def test_train_model_example_predicts_test_rows(encoder):
    code_blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    (example,) = [block for block in code_blocks if "train_model(" in block]
    rows = synthetic_corpora.generate_rows(100, 0)
    namespace = {
        "texts": [text for text, _ in rows],
        "labels": ["abusive" if label == "abuse" else label for _, label in rows],
        "encoder": str(encoder),
    }
    exec(example, namespace)
    assert len(namespace["predictions"]) == len(namespace["data"].get_rows("test")) > 0
    assert set(namespace["predictions"]) <= {"abusive", "fine"}
    assert len(namespace["result"].history.rows) == namespace["result"].history.step_count > 0
