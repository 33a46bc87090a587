"""Reading, comparing and updating the golden values. `make golden` runs this file."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from golden_cases import CASES

VALUES_DIRECTORY = Path(__file__).parent / "golden" / "values"


def read_golden(name, directory=VALUES_DIRECTORY):
    return json.loads((directory / f"{name}.json").read_text(encoding="utf-8"))


def find_differences(actual, expected, tolerance, path="values"):
    """Return a description of each leaf that differs. `tolerance` is both relative and absolute."""
    if isinstance(expected, dict) and isinstance(actual, dict) and actual.keys() == expected.keys():
        children = [(actual[key], expected[key], f"{path}.{key}") for key in expected]
    elif isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        children = [(actual[index], expected[index], f"{path}[{index}]") for index in range(len(expected))]
    else:
        comparable = pytest.approx(expected, rel=tolerance, abs=tolerance) if isinstance(expected, float) else expected
        return [] if actual == comparable else [f"{path}: {actual!r} != {expected!r}"]
    return [
        difference
        for actual_child, expected_child, child_path in children
        for difference in find_differences(actual_child, expected_child, tolerance, child_path)
    ]


def update_golden(name, directory=VALUES_DIRECTORY):
    """Rewrite a case whose versions changed. Return the differences that are refused, because none did."""
    case, path = CASES[name], directory / f"{name}.json"
    with TemporaryDirectory() as temporary_directory:
        values = case.compute_values(Path(temporary_directory))
    if path.exists() and (golden := read_golden(name, directory))["versions"] == case.get_versions():
        return find_differences(values, golden["values"], case.tolerance)
    rounded_values = json.loads(json.dumps(values), parse_float=lambda text: round(float(text), 6))
    path.write_text(json.dumps({"versions": case.get_versions(), "values": rounded_values}) + "\n", encoding="utf-8")
    return []


if __name__ == "__main__":
    refusals = [f"{name}: {differences[0]}" for name in CASES if (differences := update_golden(name))]
    if refusals:
        sys.exit("\n".join(["These results changed, but none of their versions did. Increment one:", *refusals]))
