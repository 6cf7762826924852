"""The confined shell."""

import os
import signal
import sys
from typing import Any

from .confine import confine


def main(policy: dict[str, Any]) -> None:
    confine(policy, may_start=True)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv("/bin/sh", ["sh", "-c", "--", sys.argv[-1]])
