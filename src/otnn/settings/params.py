"""Reading and writing `params.yaml`."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from textwrap import indent
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node
from ruamel.yaml.representer import RoundTripRepresenter

from otnn.errors import OtnnError
from otnn.settings.keys import DEFAULTS, SECTIONS, flatten_settings, validate_settings
from otnn.settings.schema import MethodEntry, SearchRange, Settings

HEADER = "# The experiment's settings. After an edit, `dvc repro` reruns only the affected stages.\n"
_MAX_FLOW_MAPPING_SIZE = 3


def read_params(path: Path) -> Settings:
    tree = _parse_yaml(path.read_text(encoding="utf-8-sig"), path.name) or {}
    if not isinstance(tree, dict):
        raise OtnnError(f"{path.name} must map settings to values, as in `seeds: [0, 1]`.")
    return validate_settings(tree)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Convert `["ot.k=5"]` to `{"ot.k": 5}`. Values are parsed as YAML."""
    changes = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise OtnnError(f"--set takes KEY=VALUE, as in --set ot.k=50 (got '{assignment}').")
        changes[key.strip()] = _parse_yaml(value, f"The value of {key}")
    return flatten_settings(changes)


def render_params(values: Mapping[str, Any]) -> str:
    """Render a `params.yaml` with `values`, and each setting's description as a comment."""
    text = HEADER
    for name, field in Settings.model_fields.items():
        text += f"\n# {field.description}\n" if field.description else "\n"
        if name not in SECTIONS:
            text += _render_assignment(name, values[name])
            continue
        if not type(field.default).model_fields:
            items = {key.partition(".")[2]: value for key, value in values.items() if key.startswith(f"{name}.")}
            text += _render_assignment(name, items)
            continue
        text += f"{name}:\n"
        for field_name, section_field in type(field.default).model_fields.items():
            key = section_field.alias or field_name
            assignment = _render_assignment(key, values[f"{name}.{key}"])
            text += indent(f"# {section_field.description}\n{assignment}", "  ")
    return text


def edit_params(text: str, changes: Mapping[str, Any]) -> str:
    """Apply `changes` to the content of a `params.yaml`, preserving its comments.

    If a changed key is not in `text`, the file is rendered again, and the user's comments are lost.
    """
    for key, value in changes.items():
        nodes = _find_nodes(YAML().compose(text), key)
        if nodes is None:
            current_values = flatten_settings(_parse_yaml(text, "params.yaml") or {})
            return render_params(DEFAULTS | current_values | dict(changes))
        key_node, value_node = nodes
        assignment = _render_assignment(key_node.value, value)
        replacement = indent(assignment, " " * key_node.start_mark.column).strip()
        text = text[: key_node.start_mark.index] + replacement + text[_find_end_index(value_node) :]
    return text


def _find_nodes(root: Node, dotted_key: str) -> tuple[Node, Node] | None:
    """Return the key node and the value node of `dotted_key`, or None unless it is in a block mapping."""
    node = root
    for name in dotted_key.split("."):
        is_block_mapping = isinstance(node, MappingNode) and not node.flow_style
        items = node.value if is_block_mapping else []
        item = next((item for item in items if item[0].value == name), None)
        if item is None:
            return None
        key_node, node = item
    return key_node, node


def _find_end_index(node: Node) -> int:
    """Return the end of a value's last item. A block's own end mark is after the next setting's comments."""
    while isinstance(node, CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
    return node.end_mark.index


def _parse_yaml(text: str, location: str) -> Any:
    try:
        return YAML(typ="safe").load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f" at line {mark.line + 1}" if mark else ""
        raise OtnnError(f"{location} is not valid YAML{line}: {getattr(error, 'problem', error)}.") from None


def _apply_yaml_style(value: Any) -> Any:
    """Return the shortest YAML form of `value`. Lists and small mappings take one line unless they contain mappings."""
    if isinstance(value, list):
        sequence = CommentedSeq(map(_apply_yaml_style, value))
        if not _contains_mapping(sequence):
            sequence.fa.set_flow_style()
        return sequence
    if not isinstance(value, dict):
        return value
    if value.keys() == MethodEntry.model_fields.keys() and value["name"] == value["method"] and not value["set"]:
        return value["name"]
    if value.keys() == SearchRange.model_fields.keys():
        value = {key: item for key, item in value.items() if item not in (None, []) and item is not False}
    mapping = CommentedMap({key: _apply_yaml_style(item) for key, item in value.items()})
    if len(mapping) <= _MAX_FLOW_MAPPING_SIZE and not _contains_mapping(mapping.values()):
        mapping.fa.set_flow_style()
    return mapping


def _contains_mapping(items: Iterable[Any]) -> bool:
    return any(isinstance(item, dict) for item in items)


class _Representer(RoundTripRepresenter):
    """Writes None as `null`, and floats as in `5.0e-05`, because YAML 1.1 parses `5e-05` as a string."""

    def represent_explicit_null(self, _: None) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:null", "null")

    def represent_dotted_float(self, value: float) -> Any:
        literal = repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")
        return self.represent_scalar("tag:yaml.org,2002:float", literal)


_Representer.add_representer(type(None), _Representer.represent_explicit_null)
_Representer.add_representer(float, _Representer.represent_dotted_float)


def _render_assignment(key: str, value: Any) -> str:
    yaml = YAML()
    yaml.Representer = _Representer
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    stream = io.StringIO()
    yaml.dump({key: _apply_yaml_style(value)}, stream)
    return stream.getvalue()
