"""A table as CSV and as LaTeX."""

from typing import Any

from prednext_lightning.report.parts import Estimate, Table

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "\n": " ", "\r": " "}
    | {"±": r"$\pm$", "→": r"$\rightarrow$", "ρ": r"$\rho$", "τ": r"$\tau$", "†": r"\dag{}"}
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
        return " & ".join(text(cell).translate(_LATEX) for cell in cells) + r" \\"

    columns = "".join("l" if is_text else "r" for is_text in text_columns(table))
    comment = "% " + " ".join(f"{table.title}. {table.caption}".split())
    body = [r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    return "\n".join([comment, rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}", ""])


def text(cell: Any) -> str:
    """A cell as it is printed."""
    return "-" if cell is None else str(cell)


def text_columns(table: Table) -> list[bool]:
    """Which columns hold text, and so are set flush left."""
    return [any(isinstance(row[place], str) for row in table.rows) for place in range(len(table.header))]
