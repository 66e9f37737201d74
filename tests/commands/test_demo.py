import pytest

from tests.commands.shell import prednext, results


@pytest.mark.parametrize(("options", "top1"), [(["--epochs", 6], 0.5), pytest.param([], 0.7, marks=pytest.mark.weekly)])
def test_pretraining_lifts_retrieval_by_twenty_points(options, top1, tmp_path, capsys):
    prednext("demo", "--out", tmp_path, *options)
    before, after, finetuned = (results(tmp_path / name) for name in ("untrained", "pretrained", "finetuned"))
    assert after["videos"] == 192
    assert after["seen_videos"] == 0
    assert after["recall@1"] >= before["recall@1"] + 0.2
    assert finetuned["top1"] > top1
    assert f"{after['recall@1']:.1%}" in capsys.readouterr().out.rpartition("unseen videos")[2]
    assert list(tmp_path.rglob("*.html"))

    with pytest.raises(SystemExit):
        prednext("demo", "--out", tmp_path)
    assert "overwrites nothing" in capsys.readouterr().err
