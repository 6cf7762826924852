"""The dashboard for the operator, and for a tenant. A request that is refused fails the test."""

import pytest

from .conftest import ADMIN_KEY

expect = pytest.importorskip("playwright.sync_api").expect


def visit(page, stack, address=""):
    page.goto(f"{stack.url}/#/{address}")


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def sign_in(page, stack, key):
    page.refusals.append("401")
    visit(page, stack)
    page.get_by_label("Key", exact=True).fill(key)
    press(page, "Sign in")
    expect(page.locator("h1")).to_have_text("Overview")


def test_a_tenant_meets_no_dead_end_and_the_operator_can_act_as_it(page, stack, customer):
    one = customer()
    ids = one.fill(stack, "amber-fox")
    stack.run("support", "The operator's own.")
    sign_in(page, stack, one.key)
    expect(page.locator("#bar")).not_to_contain_text("Tenants")
    expect(page.locator("main")).not_to_contain_text("worker", ignore_case=True)
    for address, text in {
        "jobs": "amber-fox",
        f"jobs/{ids['job_id']}": "Transcript",
        "approvals": "to call refund",
        f"batches/{ids['batch_id']}": "Rows done",
        "schedules/nightly": "Next tick",
        "evals": "Evals",
        "agents": "support",
        "agents/support": "Playground",
    }.items():
        visit(page, stack, address)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main")).not_to_contain_text("operator")
        expect(page.get_by_title('the scope "admin"')).to_have_count(0)
    for operators in ("Stop", "Split traffic"):
        expect(page.get_by_role("button", name=operators)).to_have_count(0)
    one.post(f"/v1/batches/{ids['batch_id']}/cancel")
    visit(page, stack, f"batches/{ids['batch_id']}")
    expect(page.get_by_role("button", name="Delete", exact=True)).to_be_enabled()

    press(page, "Sign out")
    sign_in(page, stack, ADMIN_KEY)
    visit(page, stack, "jobs")
    expect(card(page, "Jobs")).to_contain_text(one.name)
    [held] = one.list("/v1/approvals")
    visit(page, stack, f"jobs/{held['job_id']}")
    expect(card(page, "Details")).to_contain_text(one.name)
    expect(card(page, "Approval of refund")).to_be_visible()

    visit(page, stack, "tenants")
    press(page, "New tenant")
    page.get_by_label("Name").fill(one.name)
    page.get_by_label("Monthly budget in USD").fill("25")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("There is already a tenant")
    page.refusals.append("404")
    page.get_by_label("Name").fill("initech")
    press(page, "Save")
    expect(page.get_by_role("row", name="initech")).to_contain_text("$25.00")
    press(page, "Export usage")
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert one.name in download.value.path().read_text()

    page.get_by_role("row", name=f"{one.name} ").get_by_role("link", name="Act as").click()
    expect(page.locator("#session")).to_contain_text(one.name)
    visit(page, stack, "jobs")
    expect(card(page, "Jobs")).to_contain_text("amber-fox")
    expect(card(page, "Jobs")).not_to_contain_text("operator")
    press(page, "Stop acting")
    expect(page.locator("h1")).to_have_text("Tenants")


def test_the_operator_stores_and_deletes_a_secret(page, stack, customer):
    one = customer()
    path = f"/v1/tenants/{one.name}"
    row = page.get_by_role("row").filter(has=page.get_by_role("link", name=one.name, exact=True))
    sign_in(page, stack, ADMIN_KEY)
    visit(page, stack, "tenants")
    row.get_by_role("button", name="Secrets").click()
    page.get_by_label("Name").fill("CRM_TOKEN")
    page.get_by_label("Value").fill("jade-heron")
    with page.expect_response(
        lambda response: "/v1/tenants?" in response.url and "CRM_TOKEN" in response.text()
    ):
        press(page, "Save secret")
    row.get_by_role("button", name="Secrets").click()
    expect(page.get_by_role("dialog")).to_contain_text("CRM_TOKEN")
    press(page, "Delete")
    press(page, "Delete secret")
    expect(page.get_by_text("CRM_TOKEN", exact=True)).to_have_count(0)
    assert stack.get(path)["secrets"] == []
