import io
from pathlib import Path

import matplotlib
import pytest
from PIL import Image, ImageDraw

from prednext_lightning.data import fonts, picture
from prednext_lightning.report.lettering import make_legible
from prednext_lightning.report.parts import panels

IN_STIX_ALONE = "\N{HIRAGANA LETTER NO}"


@pytest.fixture(autouse=True)
def one_installed_font(monkeypatch):
    stix = Path(matplotlib.get_data_path()) / "fonts/ttf/STIXGeneral.ttf"
    monkeypatch.setattr(fonts, "_installed", lambda: [str(stix)])
    fonts.font_for.cache_clear()
    yield
    fonts.font_for.cache_clear()


@pytest.mark.filterwarnings("error:Glyph")
def test_a_name_is_drawn_in_a_font_that_has_it_or_else_stands_in_the_caption():
    figure, (panel,) = panels("跳跃 best", 1, 1, 1)
    panel.set_xticks(range(3), ["跳跃", IN_STIX_ALONE, "跑步 2"])
    assert make_legible(figure) == " In the figure: [1] 跳跃, [2] 跑步."
    figure.savefig(io.BytesIO(), dpi=20)
    assert [each.get_text() for each in panel.get_xticklabels()] == ["[1]", IN_STIX_ALONE, "[2] 2"]
    assert figure.get_suptitle() == "[1] best"


def test_a_caption_of_clips_spells_out_only_what_no_font_has():
    def drawn(text):
        picture._write(ImageDraw.Draw(page := Image.new("L", (80, 20), "white")), 0, 15, text)
        return page.tobytes()

    assert drawn("跳") == drawn(r"\u8df3")
    assert drawn(IN_STIX_ALONE) != drawn(r"\u306e")
