import pytest

from taskhand_workers.sandbox import launch
from taskhand_workers.sandbox.child import landlock, seccomp


@pytest.fixture
def kernel(monkeypatch):
    """Makes the worker believe in a kernel that offers less than this one."""

    def pretend(*, landlock_version, has_seccomp=True):
        monkeypatch.setattr(landlock, "version", lambda: landlock_version)
        if not has_seccomp:
            monkeypatch.setattr(seccomp, "is_available", lambda: False)
        launch.find_confinement.cache_clear()
        return launch.find_confinement()

    yield pretend
    launch.find_confinement.cache_clear()


@pytest.fixture(params=["landlock", "first landlock", "bubblewrap", "bubblewrap without seccomp"])
def mechanism(request, kernel):
    if "landlock" in request.param:
        if not (landlock.version() and seccomp.is_available()):
            pytest.skip("this kernel lacks Landlock or seccomp")
        return kernel(landlock_version=1 if "first" in request.param else landlock.version())
    found = kernel(landlock_version=0, has_seccomp="without" not in request.param)
    return found or pytest.skip("bubblewrap is not installed, or may not make namespaces")


@pytest.fixture
def confined():
    if launch.find_confinement() is None:
        pytest.skip("this machine cannot confine code")
