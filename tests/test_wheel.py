import os
import shutil
import zipfile
from pathlib import Path

from helpers import ROOT, python


def test_the_wheel_has_all_that_pretrained_models_need_offline(tmp_path):
    shutil.copytree(ROOT / "leafseg", "source/leafseg")
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", "source")
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")
        assert "leafseg/py.typed" in wheel.namelist()
        assert sum(f.file_size for f in wheel.filelist if "/weights/" in f.filename) < 20e6
    code = "from leafseg import *; print(create_model('mixseg_t', True).pretrained_cfg['folder'])"
    folder = python("-c", code, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert folder.startswith(str(tmp_path / "site"))
