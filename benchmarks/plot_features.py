"""Draws docs/energy.png from the table of features in docs/learning.md.

python -m benchmarks.plot_features
"""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"


def table():
    text = (DOCS / "learning.md").read_text()
    header, _, *rows = text[text.index("| Network | R@1 |") :].partition("\n\n")[0].splitlines()
    names, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in (header, *rows))
    return [dict(zip(names, row, strict=True)) for row in rows]


def main():
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for panel, score in zip(panels, ("R@1", "Ridge probe"), strict=True):
        for row in table():
            point = float(row["Energy, mJ"]), float(row[score])
            is_relu = row["Network"] == "ReLU"
            panel.plot(*point, "s" if is_relu else "o", color="0.35" if is_relu else "#2166ac")
            below = row["Network"] == "4 levels"
            panel.annotate(row["Network"], point, (6, -11 if below else 3), textcoords="offset points", fontsize=9)
        panel.set(xscale="log", xlim=(1, 32), xlabel="Estimated energy of one clip (mJ)", ylabel=f"{score} (%)")
        panel.set_xticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
        panel.minorticks_off()
        panel.margins(y=0.15)
        panel.grid(color="0.92")
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "energy.png", dpi=110)


if __name__ == "__main__":
    main()
