import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_every_module_and_finds_its_configs_from_any_folder(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for folder in ("prednext_lightning", "configs"):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    build = ["-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "-w", tmp_path, source]
    subprocess.run([sys.executable, *build], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed)
    shipped = [path for folder in ("prednext_lightning", "configs") for path in (source / folder).rglob("*.*")]
    names = [path.relative_to(source).as_posix().removeprefix("prednext_lightning/") for path in shipped]
    assert [name for name in names if not (installed / "prednext_lightning" / name).exists()] == []

    script = "from prednext_lightning.commands.arguments import config_path; print(config_path('simclr'))"
    environment = os.environ | {"PYTHONPATH": str(installed)}
    found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert Path(found.strip()) == installed / "prednext_lightning/configs/objective/simclr.yaml"
