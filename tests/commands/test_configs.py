"""Every shipped config, shrunk by options, through the real command line."""

import pytest
import yaml

from prednext_lightning.commands.arguments import CONFIGS
from tests.commands.shell import BACKBONE, CLIP, CPU, HEADS, LAST, ONE_EPOCH, QUICK, prednext, results
from tests.data.support import put

FITS = [
    "simclr prednext ucf101 cpu",
    "moco prednext hmdb51 one_gpu",
    "byol forced_consistency mini_kinetics knn",
    "simsiam ucf101",
    "barlow_twins ucf101",
    "rho_simsiam hmdb51",
    "cvrl prednext mini_kinetics",
    "finetune hmdb51",
    "linear_probe ucf101",
    "supervised mini_kinetics",
]
TESTS = ["retrieval ucf101", "retrieval_10_frames hmdb51"]
# These start ranks, make up the demo, name images or events, or need ReLU weights, and run in the tests of those.
ELSEWHERE = "cifar10 imagenet multi_gpu torchrun slurm shapes demo_pretrain demo_finetune accurate relu_twin events"


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    """Eight videos of two classes in each data set's own layout. The last two are for testing."""
    videos = [(f"{'ab'[number % 2]}", f"video{number:06}", number < 6) for number in range(8)]

    def lines(line, training):
        return "".join(line.format(label=label, name=name) for label, name, trains in videos if trains == training)

    ucf101 = {"classInd.txt": "1 a\n2 b\n"}
    ucf101 |= {f"{split}list01.txt": lines("{label}/{name}.avi\n", split == "train") for split in ("train", "test")}
    hmdb51 = {
        f"{kept}_test_split1.txt": "".join(
            f"{name}.avi {2 - trains}\n" for label, name, trains in videos if label == kept
        )
        for kept in "ab"
    }
    kinetics = {}
    for split in ("train", "val"):
        kinetics[f"annotations/{split}.csv"] = "label,youtube_id\n" + lines("{label},{name}\n", split == "train")
        kinetics[f"{split}_ytid_list.txt"] = lines("{name}\n", split == "train")
    return {
        name: put(put(tmp_path_factory.mktemp(name), lists), [f"{label}/{video}.avi" for label, video, _ in videos])
        for name, lists in {"ucf101": ucf101, "hmdb51": hmdb51, "mini_kinetics": kinetics}.items()
    }


def options(names, roots):
    root = next(roots[name] for name in names.split() if name in roots)
    return [*(f"--config={name}" for name in names.split()), "--data.root", root, *QUICK, *CPU]


def test_no_config_is_left_out():
    shipped = [path.stem for path in CONFIGS.glob("*/*.yaml") if path.parent.name != "study"]
    assert sorted(shipped) == sorted(set(" ".join([*FITS, *TESTS, ELSEWHERE]).split()))


@pytest.mark.parametrize("names", FITS)
def test_a_config_trains(names, roots, tmp_path):
    heads = HEADS if (CONFIGS / f"objective/{names.split()[0]}.yaml").exists() else []
    prednext("fit", *options(names, roots), *BACKBONE, *heads, *CLIP, *ONE_EPOCH, out=tmp_path)
    assert (tmp_path / LAST).exists()
    logged = (tmp_path / "metrics.csv").read_text()
    assert ("clip_loss" in logged, "consistency_loss" in logged) == ("prednext" in names, "forced" in names)
    augmentation = yaml.safe_load((tmp_path / "config_fit.yaml").read_text())["data"]["init_args"]["augmentation"]
    assert augmentation["independent_starts"] == names.startswith(("rho", "cvrl"))
    assert augmentation["blur"] == 0.5 * names.startswith("cvrl")


@pytest.mark.parametrize("names", TESTS)
def test_a_config_scores(names, roots, pretrained, tmp_path):
    prednext("test", *options(names, roots), "--model.pretrained", pretrained / LAST, out=tmp_path)
    scores = results(tmp_path)
    assert (scores["videos"], scores["gallery_videos"]) == (2, 6)
    assert (scores.get("frames"), scores.get("clips")) == ((10, None) if "frames" in names else (None, 10))
