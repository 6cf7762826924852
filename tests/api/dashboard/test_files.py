"""Attaching files in the playground, and downloading them."""

from taskhand.testing import call, say

from .pages import download, expect, press, visit

MARKUP = "<img src=x onerror=alert(1)>.html"


def attach(page, *names):
    with page.expect_file_chooser() as chooser:
        press(page, "Attach")
    chooser.value.set_files([{"name": name, "mimeType": "text/html", "buffer": b"<b>tea"} for name in names])


def test_a_file_is_attached_and_what_the_agent_makes_is_downloaded(page, stack):
    stack.model.script = [call("copy_files"), say("Copied.")]
    visit(page, stack, "agents/copyist")
    attach(page, MARKUP, "unwanted.txt")
    press(page, "Remove unwanted.txt")
    press(page, "Send")
    expect(page.get_by_role("log")).to_contain_text("Copied.")
    expect(page.get_by_label("Attached files")).to_have_count(0)
    assert download(page, f"copy of {MARKUP}").path().read_bytes() == b"<b>tea"

    [job] = stack.list("/v1/jobs", agent="copyist")
    assert len(job["files"]) == 1
    visit(page, stack, f"jobs/{job['id']}")
    expect(page.locator("h1 .badge")).to_have_text("succeeded")
    assert download(page, MARKUP).path().read_bytes() == b"<b>tea"


def test_a_typed_agents_form_takes_files_too(page, stack):
    stack.model.script = lambda request: request.user_text
    visit(page, stack, "agents/noter")
    attach(page, "menu.html")
    press(page, "Run")
    expect(page.get_by_role("region", name="Result")).to_contain_text("<b>tea")
