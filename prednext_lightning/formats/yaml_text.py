"""Reads the YAML of configs and studies, and refuses what would be misread without a word."""

from typing import Any

import yaml

from prednext_lightning.errors import InputError


def parse_yaml(text: bytes, name: str) -> Any:
    """The value in `text`. Messages call it `name`."""
    if ":\N{NO-BREAK SPACE}".encode() in text:
        raise InputError(f"{name} has a no-break space after a colon, as pasted text may. Type a plain space there.")
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {error}") from None


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, whose second value would silently replace its first."""

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"{key.value!r} appears again in line {key.start_mark.line + 1}")
            seen.add(str(key.value))
        return node
