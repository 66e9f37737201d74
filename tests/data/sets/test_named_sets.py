"""UCF101, HMDB51 and Kinetics, as they unpack and as people then save them."""

import pytest

from prednext_lightning.data import HMDB51, UCF101, ClipRequest, Kinetics, MiniKinetics
from prednext_lightning.errors import InputError
from tests.data.support import listed, put, ready, video_bytes

PUSHUPS = "HandstandPushups/v_HandStandPushups_g{}_c01.avi"
UCF_LISTS = {
    "classInd.txt": "1 Archery\n2 HandstandPushups\n",
    "trainlist01.txt": f"Archery/v_Archery_g08_c01.avi 1\n{PUSHUPS.format('08')} 2\n",
    "testlist01.txt": f"{PUSHUPS.format('01')}\n",
    "trainlist02.txt": f"{PUSHUPS.format('01')} 2\n",
    "testlist02.txt": f"{PUSHUPS.format('08')}\n",
}
SAVED_AS = {
    "clean": str,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", " \n\n"),
    "backslashes": lambda text: text.replace("/", "\\"),
    "no last newline": str.rstrip,
}
each_way_of_saving = pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)


def ucf(root, save=str):
    put(root / "UCF-101", ["Archery/v_Archery_g08_c01.avi", PUSHUPS.format("08"), PUSHUPS.format("01")])
    put(root / "ucfTrainTestlist", {name: save(text) for name, text in UCF_LISTS.items()})
    return root


@each_way_of_saving
def test_ucf101(tmp_path, save):
    data = ready(UCF101(ucf(tmp_path, save)))
    assert data.classes == ["Archery", "HandstandPushups"]
    assert data.table("train").labels.tolist() == [0, 1]
    assert listed(data, "test") == {f"UCF-101/{PUSHUPS.format('01')}": "HandstandPushups"}
    assert data.val_dataloader() == []


def test_ucf101_with_its_lists_elsewhere_and_its_folder_spelled_as_its_files(tmp_path):
    videos = ucf(tmp_path) / "UCF-101"
    (videos / "HandstandPushups").rename(videos / "HandStandPushups")
    data = ready(UCF101(videos, split=2, lists=tmp_path / "ucfTrainTestlist"), "test")
    assert listed(data, "test") == {"HandStandPushups/v_HandStandPushups_g08_c01.avi": "HandstandPushups"}
    assert data.summary()["split"] == 2
    with pytest.raises(InputError, match=r"--data\.lists"):
        ready(UCF101(videos))


def test_a_video_keeps_its_official_identity_when_encoded_again(tmp_path):
    first = ready(UCF101(ucf(tmp_path))).video_ids("train")[1]
    (tmp_path / "UCF-101" / PUSHUPS.format("08")).unlink()
    put(tmp_path / "UCF-101", {PUSHUPS.format("08").replace(".avi", ".MP4"): video_bytes(7, 20)})
    (again,) = ready(UCF101(tmp_path, split=2), "test").video_ids("test")
    assert (first == again).tolist() == [False, True]


def test_a_complete_set_refuses_one_missing_file(tmp_path):
    (ucf(tmp_path) / "UCF-101/Archery/v_Archery_g08_c01.avi").unlink()
    ready(UCF101(tmp_path), "test")
    with pytest.raises(InputError, match=r"1 of the 2 train videos.*v_Archery_g08_c01.avi \(missing\).*skip_bad_files"):
        ready(UCF101(tmp_path))
    summary = ready(UCF101(tmp_path, skip_bad_files=True)).summary()["splits"]["train"]
    assert (summary["listed"], summary["left_out"]) == (2, 1)


def test_a_list_line_that_is_not_understood(tmp_path):
    put(ucf(tmp_path), {"ucfTrainTestlist/testlist01.txt": "\nBowling/v_Bowling_g01_c01.avi\n"})
    with pytest.raises(InputError, match=r"testlist01.txt, line 2: the class 'Bowling'"):
        ready(UCF101(tmp_path))
    with pytest.raises(InputError, match=r"testlist01\.txt is empty"):
        ready(UCF101(put(tmp_path, {"ucfTrainTestlist/testlist01.txt": "\n"})))


@each_way_of_saving
@pytest.mark.parametrize("below", ["", "hmdb51_org/"])
def test_hmdb51(tmp_path, below, save):
    odd = "#20_(a)[b]&amp;c;_wave_0.avi"
    put(tmp_path, [below + name for name in (f"wave/{odd}", "wave/b.avi", "wave/unused.avi", "sit_up/b.avi")])
    lists = {"wave": f"{odd} 1 \nb.avi 2 \nunused.avi 0 \n", "sit_up": "b.avi 1 \n"}
    put(tmp_path / "testTrainMulti_7030_splits", {f"{k}_test_split3.txt": save(v) for k, v in lists.items()})
    data = ready(HMDB51(tmp_path, split=3))
    assert listed(data, "train") == {f"{below}sit_up/b.avi": "sit_up", f"{below}wave/{odd}": "wave"}
    assert listed(data, "test") == {f"{below}wave/b.avi": "wave"}


A, B, C, D = "-7tDxxH2g6I", "0wR5jVB_WPk", "--6bJUbfpnQ", "zkyy5cC7SL4"
FLUTE, THROW = "playing flute", "passing football (in game, or not)"
ANNOTATIONS = {
    "train.csv": f'label,youtube_id,time_start,time_end,split,is_cc\n"{FLUTE}",{A},417,427,train,0\n'
    f'"{THROW}",{B},0,10,train,0\n',
    "val.csv": f"label,youtube_id,time_start,time_end,split\n{FLUTE},{C},17,27,val\n",
    "test.csv": f"youtube_id,time_start,time_end,split\n{D},2,12,test\n",
}


def kinetics(root, name="{split}/{id}.mp4", save=str):
    videos = [("train", A, FLUTE), ("train", B, THROW), ("val", C, FLUTE), ("test", D, FLUTE)]
    put(root, [name.format(split=s, id=i, spaced=c, joined=c.replace(" ", "_")) for s, i, c in videos])
    put(root / "annotations", {file: save(text) for file, text in ANNOTATIONS.items()})
    return root


@pytest.mark.parametrize(
    ("name", "tested_on"),
    [
        ("{split}/{id}.mp4", "val"),
        ("{split}/{id}_000417_000427.MP4", "val"),
        ("{split}/{spaced}/{id}.mp4", "test"),
        ("videos/{split}/{joined}/{id}_000417_000427.mp4", "test"),
    ],
)
def test_kinetics_layouts(tmp_path, name, tested_on):
    data = ready(Kinetics(kinetics(tmp_path, name)))
    assert list(listed(data, "train").values()) == [FLUTE, THROW]
    assert list(listed(data, "val").values()) == [FLUTE]
    ((path, label),) = listed(data, "test").items()
    assert ((C if tested_on == "val" else D) in path, label, data.summary()["tested_on"]) == (True, FLUTE, tested_on)
    assert (data.clip, data.recipe.pretrain_epochs) == ({"frames": 8, "stride": 8, "size": 112, "fps": None}, 120)


@each_way_of_saving
def test_kinetics_replacements_win(tmp_path, save):
    better = f"replacement/replacement_for_corrupted_k400/{A}_000417_000427.mp4"
    put(kinetics(tmp_path, save=save), {f"train/{A}.mp4": b"", better: video_bytes(9, 20)})
    assert listed(ready(Kinetics(tmp_path)), "train") == {better: FLUTE, f"train/{B}.mp4": THROW}


def test_kinetics_with_no_labels_at_all(tmp_path):
    put(tmp_path, {"annotations/train.csv": f"youtube_id\n{A}\n", f"train/{A}.mp4": video_bytes(0, 20)})
    assert listed(ready(Kinetics(tmp_path), request=ClipRequest()), "train") == {f"train/{A}.mp4": None}
    with pytest.raises(InputError, match="needs labels"):
        ready(Kinetics(tmp_path))


def test_kinetics_ids_that_a_spreadsheet_mangled(tmp_path):
    put(kinetics(tmp_path), {"annotations/val.csv": "label,youtube_id\nx,#NAME?\n"})
    with pytest.raises(InputError, match=r"val.csv, line 2: '#NAME\?' is not a YouTube id"):
        ready(Kinetics(tmp_path))


@each_way_of_saving
def test_mini_kinetics(tmp_path, save):
    lists = put(tmp_path / "lists", {"train_ytid_list.txt": save(f"{A}\n"), "val_ytid_list.txt": save(f"{C}\n")})
    data = ready(MiniKinetics(kinetics(tmp_path / "k400"), lists=lists))
    assert (data.classes, listed(data, "train")) == ([FLUTE], {f"train/{A}.mp4": FLUTE})
    assert listed(data, "test") == {f"val/{C}.mp4": FLUTE}
    assert (data.video_ids("train")[0] == ready(Kinetics(data.root)).video_ids("train")[0]).all()


@pytest.mark.parametrize(
    ("cls", "files", "command"),
    [
        (UCF101, ["UCF101.rar", "UCF101TrainTestSplits-RecognitionTask.zip"], r'unrar x "\$f".*unzip "\$f"'),
        (HMDB51, ["org/wave.rar", "splits/wave_test_split1.txt"], r"org' && for f in \*.rar; do unrar x"),
        (Kinetics, ["annotations/val.csv", "val/part_0.tar.gz"], r"val' && for f in \*.tar.gz; do tar -xzf"),
    ],
)
def test_archives_get_the_command_that_unpacks_them(tmp_path, cls, files, command):
    root = put(tmp_path / "my data", {name: "youtube_id" if ".csv" in name else "a.avi 1" for name in files})
    with pytest.raises(InputError, match=command):
        ready(cls(root))


def test_the_official_lists(real_data):
    def sizes(data):
        catalogue = data.catalogue()
        names = [entry.official_name for split in ("train", "test") for entry in catalogue.splits.get(split, [])]
        assert len(set(names)) == len(names)
        return len(catalogue.classes), len(catalogue.splits.get("train", [])), len(catalogue.splits["test"])

    assert sizes(UCF101(real_data / "ucf101-sample")) == (101, 9537, 3783)
    for split in (1, 2, 3):
        assert sizes(HMDB51(real_data / "hmdb51-sample", split)) == (51, 3570, 1530)
    assert sizes(Kinetics(real_data / "kinetics-sample")) == (400, 0, 19906)
    assert sizes(MiniKinetics(real_data / "kinetics-sample")) == (200, 0, 5000)
