import shutil
import zipfile
from pathlib import Path

from helpers import ROOT, python


def test_the_wheel_has_every_file_and_small_weights():
    shutil.copytree(ROOT / "leafseg", "source/leafseg")
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", "source")
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        files = (
            p for p in Path("source/leafseg").rglob("*.*") if p.is_file() and p.suffix != ".pyc"
        )
        assert {path.relative_to("source").as_posix() for path in files} <= set(wheel.namelist())
        assert sum(f.file_size for f in wheel.filelist if "/weights/" in f.filename) < 20e6
