"""Whose a file is, how long it stays, and what a crash or a wrong setting does to it."""

import itertools
import os
import socket
from pathlib import Path

import pytest

from harness import eventually
from taskhand.testing import call, say

from .conftest import ADMIN_KEY, FileStack, on_a_folder

_numbers = itertools.count()


class Holder(FileStack):
    """The stack's helpers, with other rights."""

    def __init__(self, stack, key, **headers):
        self.http = stack._client(
            stack.url, headers={"Authorization": f"Bearer {key}", **headers}, verify=False
        )


def tenant(stack):
    name = f"tenant-{next(_numbers)}"
    stack.http.put(f"/v1/tenants/{name}")
    return name, Holder(stack, ADMIN_KEY, **{"Taskhand-Tenant": name})


def is_refused(holder, file):
    given = holder.http.post("/v1/jobs", json={"agent": "local", "files": [file["id"]]})
    return holder.content(file).json()["code"] == given.json()["code"] == "unknown_file"


def prune(stack):
    command = stack.spawn("prune", "--older-than", "0.001s")
    assert command.wait() == 0, command.log


def test_a_file_is_its_tenants_and_is_erased_with_it(stack):
    (name, acme), (_, globex) = tenant(stack), tenant(stack)
    before = stack.objects()
    file = acme.upload("a.txt", b"private")
    acme.upload("unused.txt", b"")
    stack.model.reset([call("shout"), say("Done."), say("Nothing.")])
    acme.wait(acme.submit("handy", files=[file["id"]]), "succeeded")
    assert is_refused(globex, file) and globex.list("/v1/files") == []
    assert stack.http.post("/v1/jobs", json={"agent": "local", "files": [file["id"]]}).status_code == 404

    forged = [{"role": "user", "content": [{"type": "file", "file": {"file_id": file["id"]}}]}]
    assert globex.http.put("/v1/conversations/c/messages?agent=local", json=forged).is_success
    globex.run("local", conversation_id="c")
    assert "private" not in str(stack.model.requests[-1].body)

    assert len(stack.objects() - before) == 3
    assert stack.http.delete(f"/v1/tenants/{name}").is_success
    eventually(lambda: stack.objects() == before)


def test_a_tokens_files_are_its_conversations(stack):
    ada, bob = (
        Holder(stack, stack.post(f"/v1/conversations/{name}/tokens", {"agent": "handy"})["token"])
        for name in ("ada", "bob")
    )
    stack.model.reset([call("shout"), say("Done.")])
    before, file, unused = stack.objects(), ada.upload("a.txt", b"tea"), ada.upload("b.txt", b"")
    [made] = ada.made(ada.run("handy", files=[file["id"]]))
    assert ada.content(made).content == b"TEA" and ada.list("/v1/files") == [made, unused, file]
    assert bob.content(made).status_code == 404 and bob.list("/v1/files") == []
    assert bob.http.post("/v1/jobs", json={"files": [file["id"]]}).json()["code"] == "unknown_file"
    assert ada.http.delete(f"/v1/files/{made['id']}").status_code == 403

    assert stack.http.delete("/v1/conversations/ada").status_code == 204
    assert stack.objects() == before


@on_a_folder
def test_a_key_for_some_agents_sees_only_their_files(stack):
    wanted = {"name": "narrow", "scopes": ["submit", "read"], "agents": ["local"]}
    narrow = Holder(stack, stack.post("/v1/keys", wanted)["key"])
    theirs, others = stack.upload("a.txt", b"a"), stack.upload("b.txt", b"b")
    stack.run("local", files=[theirs["id"]])
    stack.run("sighted", files=[others["id"]])
    assert narrow.content(theirs).is_success and narrow.content(narrow.upload("c.txt", b"c")).is_success
    assert is_refused(narrow, others)


def test_a_fork_keeps_the_files_of_its_steps_when_the_source_is_erased(stack):
    stack.model.reset([call("shout"), call("screenshot"), say("Done."), say("Forked.")])
    before, given = stack.objects(), stack.upload("a.txt", b"tea")
    source = stack.run("handy", files=[given["id"]])
    kept, _ = stack.made(source)
    fork = stack.wait(
        stack.post(f"/v1/jobs/{source['id']}/fork", {"from_step": "round:1/model"}), "succeeded"
    )
    assert (fork["files"], stack.made(fork), fork["warnings"]) == ([given["id"]], [kept], [])

    stack.http.delete(f"/v1/conversations/{source['conversation_id']}")
    assert stack.objects() - before == {given["id"], kept["id"]}
    stack.http.delete(f"/v1/conversations/{fork['conversation_id']}")
    assert stack.objects() == before


def test_pruning_leaves_only_what_is_still_needed_and_clears_what_a_crash_left(stack):
    used, scheduled, awaited, _ = (stack.upload(name, b"tea") for name in "abcd")
    stack.run("local", files=[used["id"]])
    later = stack.submit("local", files=[awaited["id"]], run_at="2999-01-01T00:00:00Z")
    schedule = {"agent": "local", "files": [scheduled["id"]], "cron": "0 0 2 2 *"}
    assert stack.http.put("/v1/schedules/nightly", json=schedule).json()["files"] == [scheduled["id"]]
    assert "tea" in stack.wait(stack.post("/v1/schedules/nightly/run"))["output"]
    assert stack.http.delete(f"/v1/files/{scheduled['id']}").json()["code"] == "file_in_use"

    before, listed = stack.objects(), stack.list("/v1/files")
    with begin_upload(stack, 30 * 2**20) as connection:
        connection.sendall(bytes(20 * 2**20))
        eventually(lambda: stack.s3 or stack.objects() - before)
        stack.api.kill()
    stack.start_api()
    stack.wait_ready()
    assert stack.list("/v1/files") == listed

    prune(stack)
    assert stack.objects() == {scheduled["id"], awaited["id"]}
    stack.post(f"/v1/jobs/{later['id']}/cancel")
    stack.http.delete("/v1/schedules/nightly")
    assert stack.http.delete(f"/v1/files/{scheduled['id']}").status_code == 204


def begin_upload(stack, size):
    connection = socket.create_connection(("127.0.0.1", stack.port))
    head = f"POST /v1/files HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ADMIN_KEY}\r\n"
    connection.sendall(f"{head}Content-Length: {size}\r\n\r\n".encode())
    return connection


@on_a_folder
def test_an_upload_that_is_too_large_or_breaks_off_leaves_nothing(stack):
    before = stack.objects()
    with begin_upload(stack, 501 * 2**20) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    with begin_upload(stack, 30 * 2**20) as connection:
        connection.sendall(bytes(20 * 2**20))
        eventually(lambda: stack.objects() - before)
    eventually(lambda: stack.objects() == before)


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="only Linux shows peak memory")
def test_memory_stays_flat(stack):
    def peak_mib():
        status = Path(f"/proc/{stack.api.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    stack.upload("warm", b"up")
    Path(f"/proc/{stack.api.pid}/clear_refs").write_text("5")
    before, piece = peak_mib(), os.urandom(2**20)
    file = stack.upload("large", itertools.repeat(piece, 200))
    with stack.http.stream("GET", f"/v1/files/{file['id']}/content") as answer:
        assert sum(each == piece for each in answer.iter_bytes(2**20)) == 200
    assert peak_mib() - before < 80
    stack.http.delete(f"/v1/files/{file['id']}")


@on_a_folder
def test_a_process_that_lacks_the_bytes_names_the_setting(stack):
    file = stack.upload("a.txt", b"tea")
    [stored] = stack.folder.glob(f".taskhand/files/*/{file['id']}")
    away = stored.rename(stack.folder / "elsewhere")
    job = stack.run("local", files=[file["id"]])
    assert job["error"]["code"] == stack.content(file).json()["code"] == "files_not_shared"
    assert "TASKHAND_FILES_URL" in job["error"]["message"] and stack.model.requests == []
    away.rename(stored)
    assert "tea" in stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry"), "succeeded")["output"]


@pytest.mark.parametrize("shared_stack", ["postgresql-s3"], indirect=True)
def test_a_job_waits_out_an_outage_of_the_store(stack):
    file = stack.upload("a.txt", b"tea")
    stack.s3.kill()
    assert stack.content(file).json()["code"] == "files_unavailable"
    job = stack.submit("local", files=[file["id"]])
    eventually(lambda: "file store" in str(stack.job(job)["waiting_reason"]))
    stack.s3.start()
    assert "tea" in stack.wait(job, "succeeded")["output"]
