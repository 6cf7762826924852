from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import Stack, eventually
from harness.docs import examples
from harness.servers import S3Server
from taskhand.testing import ScriptedModel

ADMIN_KEY = "an-admin-key-for-the-tests-of-files"

_FOLDER = Path(__file__).parent / "config"
CONFIG = {name: (_FOLDER / name).read_text() for name in ("taskhand.toml", "agents/subjects.py")}
CONFIG["agents/clerk.py"] = examples("docs/use/files.md", "python")[0]


class FileStack(Stack):
    s3 = None

    def upload(self, name, data, **headers):
        return self.post("/v1/files", params={"name": name}, content=data, headers=headers)

    def content(self, file, **headers):
        return self.http.get(f"/v1/files/{file['id']}/content", headers=headers)

    def made(self, job):
        return self.list(f"/v1/jobs/{job['id']}/files")

    def scratch(self):
        return set(self.folder.glob("tmp/taskhand-*"))

    def objects(self):
        """The names of all that the store holds, whatever the database says."""
        if self.s3:
            return {key.rpartition("/")[2] for key in self.s3.keys()}  # noqa: SIM118
        return {path.name for path in self.folder.glob(".taskhand/files/*/*")}


@pytest.fixture(scope="package", params=["sqlite-folder", "postgresql-s3"])
def shared_stack(request):
    with ExitStack() as cleanup:
        s3 = url = None
        if request.param == "postgresql-s3":
            s3 = cleanup.enter_context(S3Server())
            url = request.getfixturevalue("postgres_server").new_database()
        env = {"TASKHAND_ADMIN_KEY": ADMIN_KEY, "ANTHROPIC_API_KEY": "scripted", **(s3.env if s3 else {})}
        stack = FileStack(CONFIG, ScriptedModel(), database_url=url, env=env)
        stack.s3 = s3
        (stack.folder / "tmp").mkdir()
        stack.env["TMPDIR"] = str(stack.folder / "tmp")
        yield cleanup.enter_context(stack).start()
        assert "Traceback" not in stack.api.log


@pytest.fixture
def stack(shared_stack):
    """Unless told otherwise, the model echoes."""
    shared_stack.model.reset(lambda request: request.user_text)
    yield shared_stack
    shared_stack.model.verify()
    eventually(lambda: not shared_stack.scratch())


on_a_folder = pytest.mark.parametrize("shared_stack", ["sqlite-folder"], indirect=True)
"""For what neither the store nor the database can change."""
