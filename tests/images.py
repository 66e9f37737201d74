"""Tiny image data sets: class folders, and an archive laid out as CIFAR-10's."""

import hashlib
import pickle
import shutil

import numpy as np
from PIL import Image
from torchvision.datasets import CIFAR10, utils

CIFAR_CLASSES = ["cat", "airplane"]  # not sorted, so that the archive's own order shows


def picture(seed, size=(32, 32)):
    return np.random.default_rng(seed).integers(256, size=(*size, 3), dtype=np.uint8)


def write_images(root, splits=(("train", 3), ("test", 1)), classes="ab", size=(32, 32)):
    names = [f"{split}/{label}/{n}.png" for split, count in splits for label in classes for n in range(count)]
    for seed, name in enumerate(names):
        path = root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(seed, size)).save(path)
    return root


def write_cifar(root, monkeypatch):
    """Six training images, `picture(0)` to `picture(5)`, and two for testing.

    torchvision gets their checksums, and its download is a copy of their archive.
    """
    folder = root / CIFAR10.base_folder
    folder.mkdir(parents=True)

    def write(name, content):
        (folder / name).write_bytes(pickle.dumps(content))
        return md5(folder / name)

    for part, name, seeds in ("train_list", "data_batch_1", range(6)), ("test_list", "test_batch", range(6, 8)):
        rows = np.stack([picture(seed).transpose(2, 0, 1).ravel() for seed in seeds])
        monkeypatch.setattr(CIFAR10, part, [[name, write(name, {"data": rows, "labels": [n % 2 for n in seeds]})]])
    monkeypatch.setitem(CIFAR10.meta, "md5", write("batches.meta", {"label_names": CIFAR_CLASSES}))
    archive = root / CIFAR10.filename
    shutil.make_archive(str(archive).removesuffix(".tar.gz"), "gztar", root, CIFAR10.base_folder)
    monkeypatch.setattr(utils, "_get_redirect_url", lambda url, **options: url)
    monkeypatch.setattr(utils, "_urlretrieve", lambda url, path: shutil.copy(archive, path))
    monkeypatch.setattr(CIFAR10, "tgz_md5", md5(archive))
    return root


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()
