"""How pytest-xdist shares out the tests."""

from pathlib import Path

from xdist.scheduler import LoadScopeScheduling


class FolderScheduling(LoadScopeScheduling):
    """A file's tests stay together, and so do those of a folder that shares running servers."""

    def __init__(self, config, log):
        super().__init__(config, log)
        config.option.loadscopereorder = False  # it would leave the few slowest tests to the end
        self._whole_folders = {
            conftest.parent.name
            for conftest in Path(__file__).parents[1].rglob("conftest.py")
            if 'scope="package"' in conftest.read_text()
        }

    def _split_scope(self, nodeid):
        file = Path(nodeid.partition("::")[0])
        return str(file.parent if file.parent.name in self._whole_folders else file)
