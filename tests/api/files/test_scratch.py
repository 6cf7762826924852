"""Temporary folders. After each of the other tests here, the fixture checks that none is left."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from taskhand._core.files import scratch


@pytest.fixture(autouse=True)
def own_tmpdir(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def test_only_a_folder_that_nobody_holds_is_a_leftover(tmp_path):
    (tmp_path / f"{scratch.PREFIX}dead").mkdir()
    (tmp_path / f"{scratch.PREFIX}dead" / "closed").mkdir(0)
    (other := tmp_path / "other").mkdir()
    (link := tmp_path / f"{scratch.PREFIX}link").symlink_to(other)
    with scratch.folder() as used:
        scratch.remove_leftovers()
        assert set(tmp_path.iterdir()) == {used, other, link}
    assert not used.exists()


async def test_a_folder_goes_though_its_task_is_cancelled_while_it_waits_for_a_thread(tmp_path):
    async def work():
        async with scratch.async_folder():
            pass

    asyncio.get_running_loop().set_default_executor(threads := ThreadPoolExecutor(1))
    threads.submit((free := Event()).wait)
    task = asyncio.create_task(work())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    free.set()
    await asyncio.to_thread(int)
    assert list(tmp_path.iterdir()) == []
