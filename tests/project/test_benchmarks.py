"""The benchmarks are too slow to run here, but they use the source's private names, which move."""

import subprocess
import sys

import pytest

from harness.docs import ROOT


def test_every_benchmark_still_loads():
    pytest.importorskip("psutil")
    folder = ROOT / "benchmarks"
    names = [script.stem for script in folder.glob("*.py")]
    assert "compare" in names
    command = [sys.executable, "-c", f"import {', '.join(names)}"]
    loading = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert loading.returncode == 0, loading.stderr
