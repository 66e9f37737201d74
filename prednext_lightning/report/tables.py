"""A table as CSV and as LaTeX."""

import re
from typing import Any

from prednext_lightning.report.parts import Estimate, Table

# pdfLaTeX stops at a Greek letter. It has no command for those that look like Latin ones.
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", map(r"$\{}$".format, _GREEK_NAMES.split()), strict=True))
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "\n": " ", "\r": " "}
    | {"±": r"$\pm$", "→": r"$\rightarrow$", "≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$", "†": r"\dag{}"}
    | _GREEK
)


def csv_rows(table: Table) -> list[list[Any]]:
    """Unrounded, with a column of its own for each standard deviation."""
    spread = [any(getattr(row[n], "spread", None) is not None for row in table.rows) for n in range(len(table.header))]

    def cells(cell: Any, has_spread: bool) -> list[Any]:
        numbers = [None if each is None else round(each, 6) for each in cell[:2]] if isinstance(cell, Estimate) else []
        return (numbers or [cell, None])[: 1 + has_spread]

    header = [
        name for title, has in zip(table.header, spread, strict=True) for name in [title, f"{title} std"][: 1 + has]
    ]
    return [header, *([part for pair in zip(row, spread, strict=True) for part in cells(*pair)] for row in table.rows)]


def latex(table: Table) -> str:
    """A `tabular` for the booktabs package."""

    def line(cells: list[Any]) -> str:
        return " & ".join(map(_latex_cell, cells)) + r" \\"

    columns = "".join("l" if is_text else "r" for is_text in text_columns(table))
    comment = "% " + " ".join(f"{table.title}. {table.caption}".split())
    body = [r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    return "\n".join([comment, rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}", ""])


def _latex_cell(cell: Any) -> str:
    escaped = text(cell).translate(_LATEX)
    # TeX would print a hyphen for a minus, and one dash for two hyphens.
    return escaped.replace("-", "$-$") if isinstance(cell, Estimate) else re.sub("-(?=-)", "-{}", escaped)


def text(cell: Any) -> str:
    """A cell as it is printed."""
    return "-" if cell is None else str(cell)


def text_columns(table: Table) -> list[bool]:
    """Which columns hold text, and so are set flush left."""
    return [any(isinstance(row[place], str) for row in table.rows) for place in range(len(table.header))]
