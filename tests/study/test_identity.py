import sys

import pytest

from prednext_lightning.study.identity import own_source

FILES = {
    "mine_bases": "class Base:\n    leak = 0.25\n",
    "mine_limits": "LIMIT = 4\n",
    "mine_other": "size = 6\n",
    "mine_tools": "def clamp(x):\n    return min(x, 9)\n",
    "mine_main": """
import numpy as np
import mine_tools
from mine_bases import Base
from mine_limits import LIMIT

GAIN = 2

def scaled(x):
    return GAIN * x + 3

class Mine(Base):
    def forward(self, x):  # a comment
        return mine_tools.clamp(np.abs(scaled(x))) - 5 * LIMIT
""",
}


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        *((old, "8", True) for old in ("- 5", "= 2", "+ 3", "0.25", "9", "= 4")),
        ("= 6", "8", False),
    ],
)
def test_only_an_edit_to_a_file_that_the_class_uses_changes_its_source(tmp_path, monkeypatch, old, new, matters):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sources = []
    for edit in (old, old[:-1] + new):
        for name, code in FILES.items():
            (tmp_path / f"{name}.py").write_text(code.replace(old, edit))
            monkeypatch.delitem(sys.modules, name, raising=False)
        sources.append(own_source("mine_main.Mine"))
    assert (sources[0] != sources[1]) == matters
    assert not any(name.startswith("numpy") for name in sources[0])
