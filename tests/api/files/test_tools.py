"""Tools, workflows, sub-agents and confined code read files and save new ones."""

import base64

import pytest

from harness import eventually
from taskhand.testing import call, http_error, say
from taskhand_workers.sandbox import launch

from .conftest import on_a_folder

PNG = b"\x89PNG\r\n\x1a\n"

confined = pytest.mark.skipif(launch.find_confinement() is None, reason="code cannot be confined here")


def run(stack, agent, *script, **fields):
    stack.model.reset(list(script))
    job = stack.run(agent, "Go.", files=[stack.upload("in.txt", b"tea")["id"]], **fields)
    assert job["status"] == "succeeded", job["error"]
    return job


def made(stack, job):
    return [(file["name"], stack.content(file).content) for file in stack.made(job)]


def pictures(message):
    urls = [part["image_url"]["url"] for part in message["content"] if part["type"] == "image_url"]
    return [base64.b64decode(url.removeprefix("data:image/png;base64,")) for url in urls]


def result(request):
    return [message for message in request.messages if message["role"] == "tool"][-1]["content"]


def test_a_tool_reads_and_saves(stack):
    job = run(stack, "handy", call("shout"), say("Done."))
    [file] = stack.made(job)
    assert (file["media_type"], stack.content(file).content) == ("text/plain", b"TEA")
    assert stack.steps(job)[1]["output"] == file
    assert [event["data"] for event in stack.events(job) if event["type"] == "file.saved"] == [file]


@on_a_folder
def test_so_does_one_in_its_own_process(stack):
    assert made(stack, run(stack, "handy", call("shout_apart"), say("Done."))) == [("loud.txt", b"TEA")]


@on_a_folder
def test_a_tool_cannot_read_another_conversations_file(stack):
    other = stack.upload("other.txt", b"private")
    assert "has no file" in run(stack, "handy", call("peek", id=other["id"]), result)["output"]


@on_a_folder
def test_the_pictures_that_tools_return_reach_the_model(stack):
    job = run(stack, "handy", call("chart") + call("screenshot"), say("Seen."), conversation_id="pictures")
    messages = stack.model.requests[1].messages
    assert [message["role"] for message in messages[-4:]] == ["assistant", "tool", "tool", "user"]
    assert pictures(messages[-1]) == [PNG + b"chart", PNG + b"screen"]
    assert sorted(file["name"] for file in stack.made(job)) == ['a "chart".png', "screenshot.png"]

    job = run(stack, "handy", *[http_error(400, "Unsupported.")] * 2, say("No."), conversation_id="pictures")
    assert "refused the picture" in job["warnings"][0]["message"]
    assert "refused the picture" in stack.model.requests[2].messages[-3]["content"]


@on_a_folder
def test_a_sub_agent_has_its_parents_files_and_its_own_count_for_the_parent(stack):
    before = stack.objects()
    delegate = call("agent_call", agent="handy", input_text="Shout.")
    job = run(stack, "handy", delegate, call("shout"), say("Done."), say("Done too."))
    assert "\ntea\n" in stack.model.requests[1].user_text
    assert made(stack, job) == [("loud.txt", b"TEA")]
    assert "file.saved" in [event["type"] for event in stack.events(job)]
    assert len(stack.objects() - before) == 2


@on_a_folder
def test_a_tool_that_runs_again_saves_once(stack):
    job = run(stack, "handy", call("draft"), lambda request: request.user_text, result)
    [(_, text)] = made(stack, job)
    assert text.decode() in job["output"] and "\ntea\n" not in job["output"]


def test_a_workflow_keeps_its_files_through_a_crash(stack):
    files = [stack.upload(name, name.encode())["id"] for name in "ab"]
    job = stack.submit("merge", files=files)
    stack.wait(job, "waiting")
    assert stack.http.delete(f"/v1/files/{files[0]}").json()["code"] == "file_in_use"
    stack.workers[-1].kill()
    stack.start_worker()
    stack.post(f"/v1/jobs/{job['id']}/signals/go", True)
    job = stack.wait(job, "succeeded")
    merged, loud, answer = made(stack, job)
    assert (merged, loud) == (("merged.txt", b"a+b"), ("loud.txt", b"A"))
    assert b"\na+b\n" in answer[1] and job["output"] == stack.made(job)[2]


@confined
@on_a_folder
def test_confined_code_reads_files_and_saves_outputs(stack):
    code = f"open('outputs/a.png', 'wb').write({PNG!r} + open('files/in.txt', 'rb').read())"
    command = 'cat "$FILES/a.png" "$FILES/in.txt" > "$OUTPUTS/b.bin"; mkdir "$OUTPUTS/d"; touch "$FILES/x"'
    job = run(
        stack, "handy", call("python_interpreter", code=code), call("shell_run", command=command), result
    )
    assert made(stack, job) == [("a.png", PNG + b"tea"), ("b.bin", PNG + b"teatea")]
    assert pictures(stack.model.requests[1].messages[-1]) == [PNG + b"tea"]
    assert '"not_saved":"d"' in job["output"] and '"exit_code":1' in job["output"]


@confined
@on_a_folder
def test_a_link_among_the_outputs_is_not_followed(stack):
    (private := stack.folder / "private.txt").write_text("private")
    job = run(stack, "handy", call("shell_run", command=f'ln -s {private} "$OUTPUTS/a"'), result)
    assert made(stack, job) == []


@confined
@on_a_folder
def test_the_copies_that_a_killed_worker_leaves_are_removed_by_the_next(stack):
    stack.model.reset([call("shell_run", command="sleep 60")])
    job = stack.submit("handy", files=[stack.upload("in.txt", b"tea")["id"]])
    eventually(lambda: len(stack.scratch()) == 3)
    stack.workers[-1].kill()
    assert [path.read_text() for path in stack.folder.glob("tmp/*/in.txt")] == ["tea"]
    stack.post(f"/v1/jobs/{job['id']}/cancel")
    stack.start_worker()
    eventually(lambda: not stack.scratch())


@confined
@on_a_folder
def test_a_code_agent_does_too(stack):
    blocks = (
        f"shout()\nopen('outputs/a.png', 'wb').write({PNG!r} + open('files/loud.txt', 'rb').read())",
        "open('outputs/b.txt', 'w').write(open('files/in.txt').read())\nfinal_answer('Done.')",
    )
    job = run(stack, "coder", *(say(f"```python\n{block}\n```") for block in blocks))
    assert made(stack, job) == [("loud.txt", b"TEA"), ("a.png", PNG + b"TEA"), ("b.txt", b"tea")]
    assert pictures(stack.model.requests[1].messages[-1]) == [PNG + b"TEA"]
