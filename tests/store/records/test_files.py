"""A crash between the write of a file's bytes and the commit that completes it."""

import pytest

from taskhand._core.settings import Settings
from taskhand._store import Store, migrate
from taskhand._store.db.tables.files import FILE
from taskhand._store.records.files import contents, rows
from taskhand.errors import ConflictError


async def test_bytes_that_were_never_committed_are_unseen_and_then_swept(database_url, tmp_path):
    settings = Settings(database_url=database_url, files_url=(tmp_path / "my files").as_uri())
    migrate(settings)
    store = Store(settings, lambda _: None)
    try:
        kept, orphan = [await contents.write(store, "default", "a.txt", b"tea") for _ in range(2)]
        await store.write(lambda tx: contents.complete(tx, kept))
        assert list(await store.read(rows.find, [kept.id, orphan.id])) == [kept.id]
        assert await contents.sweep(store) == 0  # its writer may still be at work

        later = FILE.update().values(due_at=FILE.c.due_at - contents.WRITE_SECONDS)
        await store.write(lambda tx: tx.execute(later).rowcount)
        assert await contents.sweep(store) == 1
        assert [path.name for path in tmp_path.glob("my files/*/*")] == [kept.id]
        with pytest.raises(ConflictError):
            await store.write(lambda tx: contents.complete(tx, orphan))
    finally:
        await store.close()
