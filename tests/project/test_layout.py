"""The folders stay small enough to show the design. `.importlinter` holds the order among them."""

import shutil
import subprocess
from collections import Counter
from pathlib import PurePosixPath

import pytest

from harness.docs import ROOT


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="it needs git and a clone")
def test_no_folder_has_over_15_files():
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    sizes = Counter(str(PurePosixPath(name).parent) for name in files if name)
    assert "docs" in sizes
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}
