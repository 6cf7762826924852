import pytest

from faults.rig import Rig
from faults.stage import Stage
from taskhand._core.settings import Settings
from taskhand_workers import startup


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    stage = Stage(tmp_path_factory.mktemp("stage"))
    with stage.model:
        yield stage


@pytest.fixture(scope="module")
def project(stage):
    project = startup.load(Settings(config=stage.config))
    assert not project.problems
    return project


@pytest.fixture
async def rig(stage, project, database_url, monkeypatch):
    for name, value in stage.model.env.items():
        monkeypatch.setenv(name, value)
    settings = Settings(config=stage.config, database_url=database_url, model="scripted", lease_seconds=600)
    async with Rig(settings, project) as rig:
        yield rig


@pytest.fixture(scope="module", params=["postgresql", "sqlite"])
def shared_database_url(request, tmp_path_factory):
    """A database of each kind in turn, for all the tests of a module."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path_factory.mktemp('database')}/taskhand.db"
    return request.getfixturevalue("postgres_server").new_database()
