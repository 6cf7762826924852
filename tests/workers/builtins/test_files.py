import os

import pytest

from taskhand._core.files import safe_folder
from taskhand.errors import InvalidInputError, TooLargeError, ToolError

FILE_TOOLS = {
    "filesystem_read_text": lambda path: {"path": path},
    "filesystem_write_text": lambda path: {"path": path, "content": "x"},
    "filesystem_append_text": lambda path: {"path": path, "content": "x"},
    "filesystem_delete_file": lambda path: {"path": path},
    "filesystem_list_files": lambda path: {"directory": path},
    "filesystem_find_closest_file": lambda path: {"directory": path, "name": "x"},
    "shell_run": lambda path: {"cwd": path, "command": "true"},
}


async def test_files_can_be_written_found_read_and_deleted(call, ctx):
    assert await call("filesystem_list_files") == []
    await call("filesystem_write_text", path="notes/Plan 2024.md", content="é\n")
    await call("filesystem_append_text", path="notes/Plan 2024.md", content="more")
    await call("filesystem_append_text", path="notes/old/log.txt", content="new")
    assert await call("filesystem_list_files", directory="notes") == ["Plan 2024.md", "old/"]
    found = await call("filesystem_find_closest_file", directory="notes", name="plan")
    assert await call("filesystem_read_text", path=found) == "é\nmore"
    (ctx.safe_dir / "link").symlink_to(found)
    assert await call("filesystem_delete_file", path="link") == "Deleted link."
    assert await call("filesystem_delete_file", path=found) == "Deleted notes/Plan 2024.md."
    assert await call("filesystem_delete_file", path=found) == "There is no file notes/Plan 2024.md."


@pytest.mark.parametrize("name", FILE_TOOLS)
async def test_nothing_outside_the_safe_folder_is_touched(call, ctx, tmp_path, name):
    secret = tmp_path / "safe-not"
    secret.write_text("kept")
    ctx.safe_dir.mkdir()
    (ctx.safe_dir / "out").symlink_to(tmp_path)
    (ctx.safe_dir / "loop").symlink_to("loop")
    for path in ("..", "../safe-not", str(secret), "out/safe-not", "out/new", "loop/../out/safe-not"):
        with pytest.raises(ToolError, match="outside the safe folder"):
            await call(name, **FILE_TOOLS[name](path))
    for path in ("a\0b", "x" * 5000):
        with pytest.raises(ToolError):
            await call(name, **FILE_TOOLS[name](path))
    ctx.safe_dir = None
    with pytest.raises(ToolError, match="TASKHAND_SAFE_DIR"):
        await call(name, **FILE_TOOLS[name]("a"))
    assert secret.read_text() == "kept"
    assert sorted(os.listdir(tmp_path)) == ["safe", "safe-not"]


def test_a_chain_of_looping_links_does_not_lead_outside(tmp_path):
    safe = tmp_path / "safe"
    safe.mkdir()
    (safe / "out").symlink_to(tmp_path)
    (safe / "a").symlink_to("a/../b")
    (safe / "b").symlink_to("b/../out")
    with pytest.raises(InvalidInputError):
        safe_folder.resolve(safe, "a/x")


def test_an_agent_can_only_narrow_the_folder(tmp_path):
    assert safe_folder.narrow(tmp_path, "a") == tmp_path.resolve() / "a"
    assert safe_folder.narrow(tmp_path, None) == tmp_path
    assert safe_folder.narrow(None, "a") is None
    with pytest.raises(InvalidInputError) as refused:
        safe_folder.narrow(tmp_path, "..")
    assert refused.value.code == "outside_safe_dir"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["", "é", "Café “crème” costs 3 €\nnaïve\n", "Zoë\n"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, text):
    for newline in ("\n", "\r\n", "\r"):
        (tmp_path / "f").write_text(text, encoding, newline=newline)
        assert safe_folder.read_text(tmp_path / "f") == text


async def test_a_code_page_is_read_only_once_it_is_named(call, ctx):
    ctx.safe_dir.mkdir(exist_ok=True)
    (ctx.safe_dir / "f").write_bytes("1\r\n2 Привет".encode("cp1251"))
    with pytest.raises(ToolError, match=r"line 2 of 'f' is not UTF-8 text: '2 .*`encoding`"):
        await call("filesystem_read_text", path="f")
    with pytest.raises(ToolError, match="'rot13' is not a text encoding"):
        await call("filesystem_read_text", path="f", encoding="rot13")
    with pytest.raises(ToolError, match="garble"):
        await call("filesystem_append_text", path="f", content="é")
    assert await call("filesystem_read_text", path="f", encoding="cp1251") == "1\n2 Привет"


def test_what_is_not_a_small_text_file_is_refused(tmp_path):
    (tmp_path / "image").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    os.mkfifo(tmp_path / "pipe")
    for name in ("image", "pipe", "missing", "."):
        with pytest.raises(InvalidInputError):
            safe_folder.read_text(tmp_path / name)
    os.truncate(tmp_path / "image", safe_folder.MAX_FILE_BYTES + 1)
    with pytest.raises(TooLargeError):
        safe_folder.read_text(tmp_path / "image")


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    safe_folder.write_atomically(tmp_path / "f", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        safe_folder.write_atomically(tmp_path / "f", "new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"f": "old"}
