"""Which confinement this machine offers, and the command line that starts a process under it."""

import contextlib
import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from taskhand.errors import TaskhandError
from taskhand_workers.sandbox import limits
from taskhand_workers.sandbox.child import landlock, seccomp
from taskhand_workers.sandbox.folders import Folders

_CHILD = Path(__file__).resolve().with_name("child")
_PYTHON = os.path.realpath(sys.executable)
# The child is imported as a package of its own, so that nothing else of the worker's is on its path.
_BOOT = (
    "import json, sys; sys.path.append(sys.argv[1]); from child.{} import main; sys.path.pop(); "
    "main(json.loads(sys.argv[2]))"
)
# Never all of /usr, /etc or a prefix: applications and their secrets are kept there too.
_LIBRARIES = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache"),
    *("/usr/share/zoneinfo", "/dev/urandom", "/dev/zero"),
)
PROGRAMS = ("/bin", "/usr/bin", "/usr/local/bin", "/usr/libexec", "/etc/alternatives")


class SandboxUnavailableError(TaskhandError):
    """No confined process can be started on this machine."""

    code = "sandbox_unavailable"


@dataclass(frozen=True)
class Confinement:
    landlock: int = 0
    """The version to use; 0 for none."""
    seccomp: bool = False
    bubblewrap: str | None = None
    """The program's path."""


@cache
def find_confinement() -> Confinement | None:
    """The best that works here. The first call may block while it tries bubblewrap."""
    if seccomp.is_available() and (version := landlock.version()):
        return Confinement(landlock=version, seccomp=True)
    return find_bubblewrap()


def find_bubblewrap() -> Confinement | None:
    if bubblewrap := shutil.which("bwrap"):
        # It is often installed where it may not make namespaces, as in a container.
        trial = [*_bubblewrap(bubblewrap, _python_files(), [], "/"), _PYTHON, "-S", "-c", ""]
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            subprocess.run(trial, env={}, capture_output=True, check=True, timeout=limits.START_SECONDS)
            return Confinement(seccomp=seccomp.is_available(), bubblewrap=bubblewrap)
    return None


def child_command(module: str, policy: dict[str, Any]) -> list[str]:
    """Runs `main(policy)` of a module in the `child` package."""
    options = ["-S", "-P", "-B", "-X", "utf8"]
    return [_PYTHON, *options, "-c", _BOOT.format(module), str(_CHILD.parent), json.dumps(policy)]


def confined_command(
    confinement: Confinement,
    module: str,
    *,
    cwd: str,
    writable: Sequence[str],
    readable: Sequence[str] = (),
    folders: Folders | None = None,
    hidden: Sequence[str] = (),
    **extra: Any,
) -> list[str]:
    """As `child_command`, with a policy that lets it read Python and its libraries besides these paths."""
    if folders:
        readable, writable = [*readable, str(folders.files)], [*writable, str(folders.outputs)]
    readable = _python_files() + [path for path in readable if os.path.exists(path)]
    writable = [*writable, os.devnull]
    policy = asdict(confinement) | extra
    policy |= {
        "readable": readable,
        "writable": writable,
        "packages": _packages(),
        "memory_bytes": limits.MAX_MEMORY_BYTES,
        "file_bytes": limits.MAX_FILE_BYTES,
        "open_files": limits.MAX_OPEN_FILES,
    }
    command = child_command(module, policy)
    if confinement.bubblewrap:
        return _bubblewrap(confinement.bubblewrap, [*readable, str(_CHILD)], writable, cwd, hidden) + command
    return command


def environment(home: Path) -> dict[str, str]:
    """Nothing of the worker's."""
    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return {"HOME": str(home), "TMPDIR": str(home), "TZ": "UTC0", "LANG": "C.UTF-8", **one_thread}


def _packages() -> list[str]:
    # Not `sys.path`, which holds the config folder and the checkout of an editable install.
    folders = site.getsitepackages() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])
    return [folder for folder in folders if os.path.isdir(folder)]


def _python_files() -> list[str]:
    own = (_PYTHON, sysconfig.get_path("stdlib"), os.path.join(sys.base_prefix, "lib"))
    paths = [*_LIBRARIES, *own, *map(os.path.realpath, own), *_packages()]
    return [path for path in dict.fromkeys(paths) if os.path.exists(path)]


def _bubblewrap(
    program: str, readable: Sequence[str], writable: Sequence[str], cwd: str, hidden: Sequence[str] = ()
) -> list[str]:
    command = [program, "--unshare-all", "--die-with-parent"]
    for paths, option in ((readable, "--ro-bind"), (writable, "--bind")):
        for path in paths:
            command += ["--dev-bind" if Path(path).is_char_device() else option, path, path]
    for path in hidden:
        command += ["--tmpfs", path, "--remount-ro", path]
    return [*command, "--remount-ro", "/", "--chdir", cwd, "--"]
