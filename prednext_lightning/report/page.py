"""The HTML page. It holds its own pictures and downloads, runs no script and loads nothing."""

import base64
from collections.abc import Mapping
from html import escape
from string.templatelib import Template, convert
from typing import Any

from prednext_lightning import __version__
from prednext_lightning.report.parts import Picture, Table
from prednext_lightning.report.tables import text, text_columns

_STYLE = """
body { margin: 0 auto; max-width: 1040px; padding: 40px 24px 80px; background: #fff; color: #1d2330;
  font: 16px/1.5 system-ui, -apple-system, "Segoe UI", sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 2rem; letter-spacing: -0.02em; }
h2 { margin: 56px 0 0; padding-bottom: 6px; border-bottom: 2px solid #1d2330; font-size: 1.4rem; }
h3 { margin: 32px 0 8px; font-size: 1.15rem; }
a { color: #2463b0; text-decoration: none; }
a:hover { text-decoration: underline; }
nav { display: flex; flex-wrap: wrap; gap: 4px 20px; margin-top: 16px; }
figure { margin: 32px 0; break-inside: avoid; }
img { display: block; width: 100%; }
.note { margin: 8px 0; color: #596275; font-size: 0.88rem; }
.note a { margin-left: 6px; white-space: nowrap; }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
th, td { padding: 6px 12px; border-bottom: 1px solid #e8ebf0; text-align: left; }
th { border-bottom-color: #98a2b3; font-size: 0.88rem; vertical-align: bottom; }
td.text { min-width: 10em; }
.number { text-align: right; }
td.number { white-space: nowrap; }
tbody tr:hover { background: #f5f7fa; }
details { margin: 16px 0; }
summary { color: #2463b0; cursor: pointer; }
"""
_DOWNLOADS = {"csv": ("CSV", "text/csv"), "tex": ("LaTeX", "text/plain")}


class Markup(str):
    """HTML that `markup` has made, in which a user's text stays text."""


def markup(template: Template) -> Markup:
    """Fill in a template. Each value is escaped, unless it is `Markup`. A list's items go on lines of their own."""
    parts = (part if isinstance(part, str) else _filled(convert(part.value, part.conversion)) for part in template)
    return Markup("".join(parts))


def picture(part: Picture, name: str, png: bytes) -> Markup:
    """A figure with its caption."""
    return markup(t"""<figure><img alt="{part.title}" src="{_data_url("image/png", png)}">
<figcaption class="note">{part.caption} Also in <code>figures/{name}.pdf</code>.</figcaption></figure>""")


def table(part: Table, name: str, files: Mapping[str, bytes]) -> Markup:
    """A table with its caption, and its files, by suffix, to download."""
    links = [
        markup(t'<a download="{name}.{suffix}" href="{_data_url(kind, files[suffix])}">{title}</a>')
        for suffix, (title, kind) in _DOWNLOADS.items()
    ]
    body = t'<div class="scroll">{_grid(part)}</div>\n<p class="note">{part.caption} {links}</p>'
    if part.folded:
        return markup(t"<details><summary>Table: {part.title}</summary>\n{markup(body)}</details>")
    return markup(t"<h3>{part.title}</h3>\n" + body)


def page(title: str, summary: str, sections: Mapping[str, list[Markup]]) -> Markup:
    """The whole document, from each section's pieces."""
    links = [markup(t'<a href="#section{number}">{heading}</a>') for number, heading in enumerate(sections)]
    body = [
        markup(t'<section id="section{number}"><h2>{heading}</h2>\n{pieces}</section>')
        for number, (heading, pieces) in enumerate(sections.items())
    ]
    return markup(t"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{Markup(_STYLE)}</style>
</head>
<body>
<header><h1>{title}</h1>
<p class="note">{summary} Written by prednext_lightning {__version__}.</p>
<nav>{links}</nav></header>
<main>
{body}
</main>
</body>
</html>
""")


def _grid(table: Table) -> Markup:
    kinds = ["text" if is_text else "number" for is_text in text_columns(table)]

    def line(cells: list[Any], tag: str) -> Markup:
        shown = [markup(t'<{tag} class="{kind}">{text(cell)}</{tag}>') for kind, cell in zip(kinds, cells, strict=True)]
        return markup(t"<tr>{Markup(''.join(shown))}</tr>")

    rows = [line(row, "td") for row in table.rows]
    return markup(t"<table>\n<thead>{line(table.header, 'th')}</thead>\n<tbody>\n{rows}\n</tbody>\n</table>")


def _filled(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_filled, value))
    return value if isinstance(value, Markup) else escape(str(value))


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
