import tomllib
from pathlib import Path


def test_the_version_is_the_packages(workspace):
    stated = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"]
    assert workspace.cli("--version").stdout == f"{stated}\n"
