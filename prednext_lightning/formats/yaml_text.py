"""Reads the YAML of configs and studies as it was meant, and refuses what would be misread without a word."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from prednext_lightning.errors import InputError

MAX_DEPTH, MAX_VALUES = 40, 100_000
# All else stays text until an option's type says what it is. YAML 1.1 would read 010 as 8, 1:30 as 90 and no as false.
_SCALARS = {
    "null": r"~|null|",
    "bool": r"true|false",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|[0-9]+e[-+]?[0-9]+|\.inf)|\.nan",
    "merge": r"<<",
}
_PASTED_FENCE = re.compile(r"^```\w*(?=\s*$)", re.MULTILINE)
_PASTED_SPACES = re.compile(r"(?:^|(?<=[:-]))[ \xa0]+|\xa0+(?=:|\s*$)", re.MULTILINE)


def read_yaml(path: Path) -> Any:
    """The value in a file."""
    content = path.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
        return load_yaml(_PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), _PASTED_FENCE.sub("", text)))
    except UnicodeDecodeError:
        raise InputError(f"{path} is neither UTF-8 nor UTF-16 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        problem = "a tab stands where only spaces may" if r"'\t'" in str(error.problem) else error.problem
        where = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path} is not valid YAML: {problem}{where}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from None


def load_yaml(text: str) -> Any:
    """The value in `text`, or a `YAMLError`."""
    return yaml.load(text, _Loader)


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which would silently replace the first, and what no program could walk to its end."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?i:{form})$")) for tag, form in _SCALARS.items()]
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._open = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # each whole node's depth and values, aliases expanded

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        self._open += 1
        _require(self._open <= MAX_DEPTH, f"it is nested over {MAX_DEPTH} deep", event)
        node: Any = super().compose_node(parent, index)
        self._open -= 1
        if isinstance(event, yaml.AliasEvent):
            _require(node in self._extents, f"*{event.anchor} refers to itself", event)
        else:
            self._measure(node)
        return node

    def _measure(self, node: yaml.Node) -> None:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children, seen = [each for pair in node.value for each in pair], set()
            for key, _ in node.value:
                _require(isinstance(key, yaml.ScalarNode), "a key is no plain name", key)
                _require(key.value not in seen, f"{key.value!r} appears again", key)
                seen.add(key.value)
        depth = 1 + max((self._extents[each][0] for each in children), default=0)
        values = 1 + sum(self._extents[each][1] for each in children)
        _require(depth <= MAX_DEPTH, f"it is nested over {MAX_DEPTH} deep", node)
        _require(values <= MAX_VALUES, f"it expands to over {MAX_VALUES:,} values", node)
        self._extents[node] = depth, values


def _require(holds: bool, problem: str, place: Any) -> None:
    if not holds:
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)
