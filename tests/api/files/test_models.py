"""What a model is sent of a job's files."""

import base64
import json
import os

import pytest

from taskhand.testing import call, http_error, say

from .conftest import on_a_folder
from .samples import pdf, png

pytestmark = on_a_folder


def url(kind, data):
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def run(stack, agent, *files, **fields):
    job = stack.run(agent, "Look.", files=[file["id"] for file in files], **fields)
    assert job["status"] == "succeeded", job["error"]
    return job


def test_each_wire_gets_pictures_and_pdfs_and_the_steps_hold_only_references(stack):
    report = pdf("Sales rose.", padding=os.urandom(7 * 2**20))
    files = stack.upload("a.png", png()), stack.upload("b.pdf", report)
    job = run(stack, "sighted", *files, budget_usd=0.1)  # a token a byte would be $9
    assert (job["files"], job["warnings"]) == ([file["id"] for file in files], [])
    assert [part for part in stack.model.requests[0].messages[-1]["content"] if part["type"] != "text"] == [
        {"type": "image_url", "image_url": {"url": url("image/png", png())}},
        {"type": "file", "file": {"filename": "b.pdf", "file_data": url("application/pdf", report)}},
    ]
    assert len(json.dumps(stack.list(f"/v1/jobs/{job['id']}/steps", requests=True))) < 3000

    run(stack, "responses", *files)
    assert [part for part in stack.model.requests[1].body["input"][-1]["content"] if "text" not in part] == [
        {"type": "input_image", "image_url": url("image/png", png()), "detail": "auto"},
        {"type": "input_file", "filename": "b.pdf", "file_data": url("application/pdf", report)},
    ]


def test_claude_gets_them_as_blocks_and_a_tools_picture_too(stack):
    def source(kind, data):
        return {"type": "base64", "media_type": kind, "data": base64.b64encode(data).decode()}

    pytest.importorskip("anthropic")
    stack.model.reset([call("screenshot"), say("Seen.")])
    report = pdf("Sales rose.")
    assert not run(stack, "claude", stack.upload("a.png", png()), stack.upload("b.pdf", report))["warnings"]
    given, _, returned = (turn["content"] for turn in stack.model.requests[1].body["messages"])
    assert [(block["type"], block["source"]) for block in given + returned if "source" in block] == [
        ("image", source("image/png", png())),
        ("document", source("application/pdf", report)),
        ("image", source("image/png", png()[:8] + b"screen")),
    ]
    assert returned[0]["type"] == "tool_result"


def test_the_responses_wire_carries_a_tools_picture(stack):
    stack.model.reset([call("screenshot"), say("Seen.")])
    run(stack, "responses")
    *_, result, shown = stack.model.requests[1].body["input"]
    assert result["type"] == "function_call_output"
    assert shown["content"][-1]["image_url"] == url("image/png", png()[:8] + b"screen")


def test_a_model_that_takes_no_pdfs_gets_their_text(stack):
    file = stack.upload("b.pdf", pdf("Sales rose.", "Costs fell."))
    job = run(stack, "local", file)
    assert "[Page 1 of 2]\nSales rose.\n[Page 2 of 2]\nCosts fell." in job["output"]
    assert isinstance(stack.model.requests[0].messages[-1]["content"], str)

    stack.model.reset([http_error(400), lambda request: request.user_text])
    refused = run(stack, "sighted", file)
    assert refused["output"] == job["output"] and "only the text" in refused["warnings"][0]["message"]


def test_more_files_than_a_worker_has_room_for_take_turns(stack):
    file = stack.upload("large.pdf", pdf("Sales rose.", padding=os.urandom(21 * 2**20)))
    jobs = [stack.submit("sighted", files=[file["id"]]) for _ in range(12)]
    for job in map(stack.wait, jobs):
        assert "Sales rose." in job["output"] and "one call takes" in job["warnings"][0]["message"]


def test_what_a_model_cannot_see_is_said_to_it_and_on_the_job(stack):
    for name, data, why in (
        ("scan.pdf", pdf("", ""), "has no text"),
        ("half.pdf", pdf("Cover", ""), "1 of its 2 pages have no text"),
        ("locked.pdf", pdf("Hello", password="secret"), "needs a password"),
        ("cut.pdf", pdf("Hello")[:200], "damaged"),
        ("fake.png", b"Hello", "damaged"),
        ("a.zip", b"PK\x03\x04\x00\x00\xff", "neither text"),
        ("old.log", "Ann\nZoë".encode("cp1252"), "line 2 is not UTF-8 text: 'Zo\ufffd'"),
        ("old.csv", "Zoë".encode("cp1252"), "not UTF-8"),
        ("long.txt", "é".encode() * 900_000, "cut after 400,000 characters"),
    ):
        job = run(stack, "local", stack.upload(name, data))
        [warning] = job["warnings"]
        assert warning["code"] == "file_not_shown"
        assert why in warning["message"] and name in warning["message"] and why in job["output"]


def test_text_goes_as_text_however_it_was_saved(stack):
    for encoding, kind in (
        ("utf-8", ""),
        ("utf-8-sig", ""),
        ("utf-16", ""),
        ("cp1252", "text/csv; charset=cp1252"),
    ):
        job = run(
            stack, "sighted", stack.upload("names", "Zoë,€5".encode(encoding), **{"Content-Type": kind})
        )
        assert "]\nZoë,€5\n[End of file.]" in job["output"]


def test_later_turns_see_a_file_until_it_is_deleted(stack):
    file = stack.upload("a.txt", b"The code is 7.")
    stack.model.reset(lambda request: "Yes.")
    run(stack, "local", file, conversation_id="turns")
    run(stack, "local", conversation_id="turns")
    assert "The code is 7." in stack.model.requests[1].messages[0]["content"]

    history = stack.get("/v1/conversations/turns/messages")
    assert stack.http.put("/v1/conversations/copy/messages?agent=local", json=history).is_success
    run(stack, "local", conversation_id="copy")
    assert "The code is 7." in stack.model.requests[2].messages[0]["content"]

    stack.http.delete(f"/v1/files/{file['id']}")
    assert "deleted" in run(stack, "local", conversation_id="turns")["warnings"][0]["message"]
    assert "deleted" in stack.model.requests[3].messages[0]["content"]


def test_inline_parts_go_as_they_came_and_the_openai_protocol_takes_a_files_id(stack):
    inline = [
        {"type": "image_url", "image_url": {"url": url("image/png", png() + os.urandom(2**21))}},
        {"type": "file", "file": {"filename": "b.pdf", "file_data": url("application/pdf", pdf("Hi"))}},
        {"type": "file", "file": {"file_id": "file-of-the-provider"}},
    ]
    stored = {"type": "file", "file": {"file_id": stack.upload("a.txt", b"The code is 7.")["id"]}}
    messages = [{"role": "user", "content": [*inline, stored]}]
    answer = stack.post("/openai/v1/chat/completions", {"model": "local", "messages": messages})
    assert stack.model.requests[0].messages[-1]["content"][:3] == inline
    assert "The code is 7." in answer["choices"][0]["message"]["content"]


def test_a_body_that_is_too_large_is_told_of_uploads(stack):
    answer = stack.http.post("/v1/jobs", json={"agent": "local", "input": "a" * 9 * 2**20})
    assert answer.status_code == 413 and "POST /v1/files" in answer.json()["detail"]
