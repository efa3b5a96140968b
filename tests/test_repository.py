import ast
import re
import tomllib

from blind_policy.classification import REASONS
from blind_policy.settings import Settings
from tests.support import ROOT


def test_requirements_match_pyproject():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = [
        line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")
    ]
    assert listed == declared


def test_every_file_asks_for_the_same_python():
    version = (ROOT / ".python-version").read_text().strip()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert project["project"]["requires-python"] == f">={version}"
    assert project["tool"]["mypy"]["python_version"] == version
    for name, words in (("docker/Dockerfile", "python:"), ("Makefile", "Python "), ("README.md", "Python ")):
        assert f"{words}{version}" in (ROOT / name).read_text()


def test_the_method_imports_nothing_that_touches_the_world():
    pure = {"bisect", "collections", "datetime", "difflib", "fractions", "functools", "hashlib", "heapq"}
    pure |= {
        "itertools",
        "math",
        "re",
        "statistics",
        "typing",
        "unicodedata",
        "array",
        "random",
        "zlib",
        "html",
    }
    imported = set()
    for path in (ROOT / "blind_policy").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert imported - pure == {
        "blind_policy",
        "markupsafe",
        "msgspec",
        "numpy",
        "scipy",
        "sklearn",
        "threadpoolctl",
    }


def test_manual_names_every_setting_and_reason():
    for page, names in (("settings", Settings.__struct_fields__), ("report", REASONS)):
        text = (ROOT / f"docs/{page}.md").read_text()
        assert [name for name in names if f"`{name}`" not in text] == []


def test_manual_has_no_broken_link():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists(), (page, name)
            if anchor:
                assert f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), (page, anchor)
