import ast
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from zipfile import ZipFile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
FOLDERS = ["cli", "configs", "core", "flows", "models", "pipelines"]


def test_the_wheel_holds_every_file_of_the_source_and_adds_one_name(tmp_path):
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    source = {f"herder/{path.relative_to(tmp_path).as_posix()}" for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == source


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_library_that_the_source_imports_is_a_dependency():
    extras = [
        own for name, group in PROJECT["project"]["optional-dependencies"].items() if name != "dev" for own in group
    ]
    declared = {canonicalize_name(Requirement(own).name) for own in [*PROJECT["project"]["dependencies"], *extras]}
    # These two come with pydantic and dask[distributed], which pin them.
    declared |= {"pydantic-core", "distributed"}
    names = {name for folder in FOLDERS for path in (ROOT / folder).rglob("*.py") for name in imported(path)}
    owners = {name: set(map(canonicalize_name, own)) for name, own in packages_distributions().items() if name in names}
    assert len(owners) > 30
    assert [name for name, own in owners.items() if not own & declared] == []
