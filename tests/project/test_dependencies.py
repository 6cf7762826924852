"""pyproject.toml declares what the source imports, and nothing idle."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from harness.docs import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [ROOT / folder for folder in PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
REQUIRED = PYPROJECT["project"]["dependencies"]
EXTRAS = [line for extra in PYPROJECT["project"]["optional-dependencies"].values() for line in extra]

NOT_IMPORTED = {
    "fastapi-swagger": "its files are served",
    "hiredis": "redis parses faster with it",
    "httptools": "uvicorn parses faster with it",
    "kombu": "we write its envelope",
    "psycopg": "SQLAlchemy's driver",
    "python-multipart": "starlette reads uploads with it",
    "tzdata": "zoneinfo's data",
    "websockets": "uvicorn serves WebSockets with it",
}


def name_of(requirement):
    return re.sub("[_.]", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported_modules():
    for file in (file for package in PACKAGES for file in package.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_imports_and_the_dependencies_match():
    modules = set(imported_modules()) - sys.stdlib_module_names - {package.name for package in PACKAGES}
    installed = packages_distributions()
    modules = {{"google": "protobuf", "PIL": "pillow"}.get(module, module) for module in modules}
    # An extra may not be installed. Its module is then known by the first words of its name.
    modules -= {"_".join(name_of(line).split("-")[:words]) for line in EXTRAS for words in (1, 2)}
    imported = {name_of(name) for module in modules for name in installed.get(module, [module])}
    declared = set(map(name_of, REQUIRED))
    assert imported - declared == set(), "imported, and missing from pyproject.toml"
    assert declared - imported - NOT_IMPORTED.keys() == set(), "in pyproject.toml, and never imported"


def test_every_dependency_has_a_floor_for_the_lowest_versions_to_test():
    assert [line for line in REQUIRED + EXTRAS if ">=" not in line] == []
