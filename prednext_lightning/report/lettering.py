"""Makes a figure's text legible in any script."""

import itertools

from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from prednext_lightning.data.fonts import font_for, own_font


def make_legible(figure: Figure) -> str:
    """Give each text the fonts that it needs. Words that none can draw become numbers, and the result is their key.

    The key goes into the caption, which the reader's browser draws with fonts of its own.
    """
    numbers: dict[str, str] = {}

    def drawable(text: str) -> str:
        runs = ((font, "".join(run)) for font, run in itertools.groupby(text, font_for))
        return "".join(run if font else numbers.setdefault(run, f"[{len(numbers) + 1}]") for font, run in runs)

    for axis in figure.findobj(Axis):  # An axis writes its labels anew at each drawing.
        labels = [label.get_text() for label in axis.get_majorticklabels()]
        if (changed := list(map(drawable, labels))) != labels:
            axis.set_ticklabels(changed)
    for text in figure.findobj(Text):
        text.set_text(drawable(text.get_text()))
        fonts = filter(None, [own_font(), *map(font_for, text.get_text())])
        text.set_fontfamily(list(dict.fromkeys(font.family_name for font in fonts)))
    key = ", ".join(f"{number} {words}" for words, number in numbers.items())
    return f" In the figure: {key}." if key else ""
