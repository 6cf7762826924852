"""From a config folder to agents' specs. This runs users' code, so the API never imports it."""

from pathlib import Path

from taskhand._loading.folder import load_project
from taskhand._loading.source import Problem

__all__ = ["Problem", "example_config", "load_project"]


def example_config() -> Path:
    """The folder of examples: inside the package in a wheel, and `config/` in a checkout."""
    package = Path(__file__).parent.parent
    return package / "_examples" if (package / "_examples").is_dir() else package.parent / "config"
