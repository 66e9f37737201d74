import csv
import re
from html.parser import HTMLParser

import pytest

from prednext_lightning.cli import main
from prednext_lightning.commands.report import report
from prednext_lightning.errors import InputError
from prednext_lightning.report.manifest import Entry, Manifest
from prednext_lightning.report.parts import Estimate, Pens, Table
from prednext_lightning.report.tables import latex
from tests.report.fake_runs import results, skip_rendering, write_run

CLASSES = ("<b>=1+1", "=2+2 $\\bad{$ 5%_&")
ROW = "_<script>x</script>"
METRICS = "step,loss,firing_rate/sn1,firing_rate/layer1.0.sn1\n9,4,0.5,0.5\n19,3,0.25,0.125\n"
GUESSES = {
    "confusion": [[*CLASSES, 1]],
    "worst": [{"path": "a.mp4", "truth": CLASSES[0], "guess": CLASSES[1], "confidence": 0.5}],
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text.append(text)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    top = tmp_path_factory.mktemp("report")
    contents = [results(n, 0.2 + n / 5, classes=CLASSES) | GUESSES for n in (0, 1)]
    runs = [write_run(top / f"runs/{n}", content, METRICS, True) for n, content in enumerate(contents)]
    Manifest("", [Entry(ROW, seed, folder) for seed, folder in enumerate(runs)]).write(top / "grid")
    main(["report", str(top / "grid"), "--out", str(top / "out"), "--umap", "false"])
    return top / "out"


def rows(out, kind):
    with next(out.glob(f"tables/{kind}_*.csv")).open(encoding="utf-8") as file:
        return list(csv.reader(file))


def test_the_page_holds_every_figure_and_loads_nothing(out):
    page = Page(out / "index.html")
    links = [attributes[name] for _, attributes in page.tags for name in ("src", "href") if name in attributes]
    assert all(link.startswith(("data:", "#")) for link in links)
    kinds = ["classes", "confusion", "curves", "features", "firing", "nearest", "results"]
    for suffix in ("png", "pdf"):
        assert sorted(path.name.partition("_")[0] for path in out.glob(f"figures/*.{suffix}")) == kinds
    titles = [attributes["alt"] for tag, attributes in page.tags if tag == "img"]
    assert len(titles) == len(kinds) and sum("PCA" in title for title in titles) == 1


def test_tables_hold_the_numbers_and_a_users_text_stays_text(out):
    page = Page(out / "index.html")
    assert {ROW, *CLASSES} <= set(page.text) and not {"b", "script"} & {tag for tag, _ in page.tags}
    header, row = rows(out, "results")
    assert list(zip(header, row, strict=True))[:5] == [
        *(("Method", ROW), ("Seeds", "2"), ("R@1", "30.0"), ("R@1 std", "14.142136"), ("R@1, paper", "34.58"))
    ]
    assert [row[:3] for row in rows(out, "classes")[1:]] == [[CLASSES[0], "5", "30.0"], [f"'{CLASSES[1]}", "5", "15.0"]]
    assert [row[:2] for row in rows(out, "firing")[1:]] == [["sn1", "25.0"], ["layer1.0.sn1", "12.5"]]
    assert len(rows(out, "worst")) == 2  # Both seeds got the same file wrong.
    source = next(out.glob("tables/classes_*.tex")).read_text(encoding="utf-8")
    assert r"=2+2 \$\textbackslash{}bad\{\$ 5\%\_\& & 5 & 15.0 $\pm$ 7.1 \\" in source


def test_latex_spells_out_what_pdflatex_would_refuse_or_change():
    source = latex(Table("", "", ["α ≥ λΩ", "a--b"], [["S-LIF", Estimate(-2, 1)]]))
    assert r"$\alpha$ $\geq$ $\lambda$$\Omega$ & a-{}-b \\" in source
    assert r"S-LIF & $-$2.0 $\pm$ 1.0 \\" in source


def test_a_report_replaces_an_earlier_report_and_nothing_else(tmp_path, monkeypatch):
    skip_rendering(monkeypatch)
    bare = {"per_class": {}}
    run, out = write_run(tmp_path / "run", results() | bare), tmp_path / "out"
    (out / "tables").mkdir(parents=True)
    with pytest.raises(InputError, match=re.escape("is not part of an earlier report")):
        report([run], out)
    (out / "tables").rmdir()
    report([run], out)
    (out / "tables/mine.csv").touch()
    report([write_run(run, results() | bare | {"data": {"name": "Mine"}})], out)
    assert sorted(path.stem for path in out.glob("tables/*.csv")) == ["mine", "results_retrieval_on_mine", "runs"]


def test_no_colour_comes_twice():
    pens = Pens()
    assert len({pens(str(number))["color"] for number in range(80)}) == 80
