"""Static analysis of a project's method file. It is not executed, because its imports take seconds."""

import ast
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from otnn.errors import OtnnError


@dataclass(frozen=True)
class MethodFile:
    parameter_defaults: dict[str, Any]
    """The parameters of `fit` whose default is a literal number, Boolean or string."""
    attribute_names: frozenset[str]
    """Every name that follows a dot."""
    imported_names: frozenset[str]
    """The dotted name of each imported module and member."""


@cache
def parse_method_file(source_code: str, path: str) -> MethodFile:
    """`path` names the file in an error message."""
    try:
        tree = ast.parse(source_code)
    except SyntaxError as error:
        raise OtnnError(f"{path} has a syntax error at line {error.lineno}: {error.msg}.") from None
    parameter_defaults = {}
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef) and statement.name == "fit":
            parameter_defaults = _read_literal_defaults(statement.args)
    attribute_names: set[str] = set()
    imported_names: set[str] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute():
                attribute_names.add(node.attr)
            case ast.Import():
                imported_names.update(alias.name for alias in node.names)
            case ast.ImportFrom():
                imported_names.update([node.module or "", *(f"{node.module}.{alias.name}" for alias in node.names)])
    return MethodFile(parameter_defaults, frozenset(attribute_names), frozenset(imported_names))


def convert_parameter_value(key: str, value: Any, default: Any) -> Any:
    """Return `value` in the type of `default`. `key` names the setting in an error message."""
    try:
        return TypeAdapter(type(default)).validate_python(value)
    except ValidationError:
        raise OtnnError(
            f"Invalid setting {key}: its default {default!r} has type {type(default).__name__} (got {value!r})."
        ) from None


def _read_literal_defaults(arguments: ast.arguments) -> dict[str, Any]:
    positional_defaults = zip(reversed(arguments.args), reversed(arguments.defaults), strict=False)
    defaults = {}
    for argument, node in [*positional_defaults, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)]:
        try:
            value = node and ast.literal_eval(node)
        except ValueError:
            continue
        if isinstance(value, int | float | str):
            defaults[argument.arg] = value
    return defaults
