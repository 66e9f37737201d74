"""HTML in which a user's text stays text."""

from html import escape
from string.templatelib import Template, convert
from typing import Any


class Markup(str):
    """HTML that `markup` has made."""


def markup(template: Template) -> Markup:
    """Fill in a template. Each value is escaped, unless it is `Markup`. A list's items go on lines of their own."""
    parts = (part if isinstance(part, str) else _filled(convert(part.value, part.conversion)) for part in template)
    return Markup("".join(parts))


def _filled(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_filled, value))
    return value if isinstance(value, Markup) else escape(str(value))
