import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
TRAINING = {"torch", "transformers", "trl"}
BARRED = {
    "cli": {"prefect", "apache_beam", *TRAINING},
    "flows": {"herder.cli", "apache_beam", *TRAINING},
    "pipelines": {"herder.cli", "herder.flows", "herder.models", "prefect", "trl"},
    "models": {"herder.cli", "herder.flows", "herder.pipelines", "prefect", "apache_beam"},
    "core": {"herder.cli", "herder.flows", "herder.pipelines", "herder.models", "prefect", "apache_beam", *TRAINING},
}


def imports(path):
    package = ".".join(["herder", *path.relative_to(ROOT).parent.parts])
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", BARRED)
def test_imports_point_down(layer):
    found = [(path.name, name) for path in (ROOT / layer).rglob("*.py") for name in imports(path)]
    assert found
    assert not [(file, name) for file, name in found if any(f"{name}.".startswith(f"{b}.") for b in BARRED[layer])]


def loaded_by(code):
    listing = subprocess.check_output([sys.executable, "-P", "-c", f"import sys; {code}; print(*sys.modules)"])
    return set(listing.decode().split())


def test_help_loads_no_library():
    assert not loaded_by("import herder.cli.main") & {"numpy", "pydantic", "rich", "torch", "prefect"}


def test_flows_load_no_framework_until_there_is_work():
    assert not loaded_by("import herder.flows.run") & {"prefect", "apache_beam", "distributed", "numba", *TRAINING}
