import ast
import json
import subprocess
import tomllib

from backend.local.programs import LABEL_STUDIO_RELEASE, conda_program
from tests.support import ROOT


def test_requirements_match_pyproject():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = [
        line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")
    ]
    assert listed == declared


def test_the_method_imports_nothing_that_touches_the_world():
    pure = {"bisect", "collections", "datetime", "difflib", "fractions", "functools", "hashlib", "heapq"}
    pure |= {"itertools", "math", "re", "statistics", "typing"}
    imported = set()
    for path in (ROOT / "blind_policy").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert imported - pure == {"blind_policy", "markupsafe", "msgspec"}


def test_compose_file_is_valid():
    command = [
        conda_program("docker-compose"),
        "--file",
        ROOT / "docker/compose.yaml",
        "--profile",
        "label-studio",
    ]
    done = subprocess.run(
        [*command, "config", "--format", "json"], capture_output=True, text=True, check=True
    )
    services = json.loads(done.stdout)["services"]
    assert {name for name in services if services[name]["healthcheck"]} == {
        "backend",
        "worker",
        "redis",
        "label-studio",
    }
    assert services["backend"]["networks"]["default"]["aliases"] == ["backend.internal"]
    assert services["label-studio"]["image"].endswith(LABEL_STUDIO_RELEASE)
