"""The page at /docs. The `page` fixture fails it for a breach of the policy, or a call to another server."""

from harness import Stack
from taskhand.testing import ScriptedModel

from .pages import expect

KEY = "an-admin-key-for-the-reference-page"


def test_the_reference_shows_every_route_and_runs_its_example_with_a_key(page):
    config = {"agents/assistant.md": "Be helpful."}
    with Stack(config, ScriptedModel(["Hello to you."]), env={"TASKHAND_ADMIN_KEY": KEY}) as stack:
        stack.start()
        page.refusals = ["401"]
        page.goto(f"{stack.url}/docs")
        expect(page.locator(".opblock")).to_have_count(
            sum(map(len, stack.get("/openapi.json")["paths"].values()))
        )
        submit = page.locator("#operations-jobs-submit_job")
        submit.get_by_text("Submit Job").click()
        expect(submit).to_contain_text("Scope: submit.")
        answer = submit.locator(".live-responses-table")
        submit.get_by_placeholder("wait").fill("60")
        submit.get_by_role("button", name="Execute").click()
        expect(answer).to_contain_text("This needs a key")

        page.get_by_role("button", name="Authorize", exact=True).click()
        dialog = page.locator(".modal-ux")
        dialog.get_by_role("textbox").fill(KEY)
        dialog.get_by_role("button", name="Apply credentials").click()
        dialog.get_by_text("Close", exact=True).click()
        submit.get_by_role("button", name="Execute").click()
        expect(answer).to_contain_text("Hello to you.")
