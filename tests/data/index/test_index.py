import multiprocessing
import os

import pytest

from prednext_lightning.data import VideoFolder, media
from prednext_lightning.data.index import cache
from prednext_lightning.data.index.identity import content_id, entry_ids
from prednext_lightning.data.listing.catalogue import Entry
from prednext_lightning.errors import InputError
from tests.data.support import put, ready, video_bytes

NAMES = [f"train/a/{number:02}.mp4" for number in range(20)]


@pytest.fixture
def probed(tmp_path, monkeypatch):
    """Gives the names that any process has probed since the last call."""
    log, probe = tmp_path / "probed.log", media.probe

    def logged(path):
        with log.open("a") as file:
            print(os.path.relpath(path, tmp_path / "videos"), file=file)
        return probe(path)

    def names():
        lines = sorted(log.read_text().splitlines()) if log.exists() else []
        log.unlink(missing_ok=True)
        return lines

    if cache.start_method() != "fork":
        monkeypatch.setattr(cache, "usable_cores", lambda: 1)
    monkeypatch.setattr(media, "probe", logged)
    return names


def lengths(root):
    table = ready(VideoFolder(root, holdout=0)).table("train")
    return [table.info(place).frames for place in range(len(table))]


def test_only_a_replaced_file_is_probed_again(tmp_path, probed):
    root = put(tmp_path / "videos", NAMES)
    assert (lengths(root), probed()) == ([20] * 20, NAMES)
    assert (lengths(root), probed()) == ([20] * 20, [])
    put(root, {NAMES[1]: video_bytes(1, 7)})
    assert (lengths(root), probed()) == ([20, 7] + [20] * 18, [NAMES[1]])
    put(root, {NAMES[0]: b"no longer a video"})
    assert lengths(root) == [7] + [20] * 18


def test_only_the_splits_of_the_stage_are_probed(tmp_path, probed):
    ready(VideoFolder(put(tmp_path / "videos", ["train/a/1.mp4", "test/a/1.mp4"])), "test")
    assert probed() == ["test/a/1.mp4"]


def test_ranks_that_start_together_probe_each_file_once(tmp_path, probed):
    root, fork = put(tmp_path / "videos", NAMES), multiprocessing.get_context("fork")
    start = fork.Barrier(3)

    def rank():
        start.wait()
        assert lengths(root) == [20] * 20

    ranks = [fork.Process(target=rank) for _ in range(3)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(60)
    assert ([process.exitcode for process in ranks], probed()) == ([0] * 3, NAMES)


def test_the_data_folder_is_never_written_to(tmp_path):
    root = put(tmp_path, NAMES[:2])
    before = {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}
    for path in before:
        path.chmod(0o555)
    assert lengths(root) == [20, 20]
    assert {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]} == before


@pytest.mark.parametrize("kept", [0, 1, 300])
def test_a_torn_cache_is_built_again(tmp_path, kept):
    lengths(put(tmp_path, NAMES[:2]))
    os.truncate(cache.cache_file(tmp_path, media.VIDEOS), kept)
    assert lengths(tmp_path) == [20, 20]


def test_a_cache_folder_that_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setenv("PREDNEXT_CACHE", str(put(tmp_path, NAMES[:2]) / NAMES[0] / "cache"))
    with pytest.raises(InputError, match="Set PREDNEXT_CACHE"):
        lengths(tmp_path)


def test_identities_never_change(tmp_path):
    """Checkpoints hold these numbers. With another recipe they could be tested on their own training videos."""
    put(tmp_path, {"large": bytes(range(251)) * 1000, "small": b"abc"})
    assert (content_id(tmp_path / "large"), content_id(tmp_path / "small")) == (
        -5963985427529620622,
        -3527879274105371484,
    )
    assert entry_ids(Entry("x"), 5) == (5, 5)
    assert entry_ids(Entry("x", "", "ucf101/v_archery_g01_c01", 1.5), 5) == (8427022669924667893, 6129756546914816069)


def test_a_copy_has_the_same_identity(tmp_path):
    put(tmp_path, {"train/a/1.mp4": video_bytes(1, 20), "train/a/2.mp4": video_bytes(2, 20)})
    data = ready(VideoFolder(put(tmp_path, {"test/a/other.mp4": video_bytes(2, 20)})))
    assert (data.video_ids("train") == data.video_ids("test")).tolist() == [[False, False], [True, True]]
