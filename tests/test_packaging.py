import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = PROJECT["tool"]["setuptools"]["package-dir"]


def test_a_wheel_holds_every_file_of_the_source(tmp_path):
    source = tmp_path / "source"
    expected = set()
    for package, folder in FOLDERS.items():
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        files = (path.relative_to(source / folder) for path in (source / folder).rglob("*") if path.is_file())
        expected |= {f"{package.replace('.', '/')}/{file.as_posix()}" for file in files}
    for file in [ROOT / "pyproject.toml", ROOT / "LICENSE", *ROOT.glob("*.md")]:
        shutil.copy(file, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True)
    (wheel,) = (source / "dist").glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("accelc/")} == expected
