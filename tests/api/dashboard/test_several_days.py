"""A database with a week behind it, seen from two time zones."""

import asyncio
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import pytest

from harness import Stack
from harness.rows import SPEC
from taskhand._core.schemas.jobs import RetryRequest
from taskhand._core.settings import Settings
from taskhand._store import Store
from taskhand._store.db.migrations import migrate
from taskhand._store.jobs import lifecycle, reading, retries, runs, submission
from taskhand._store.records.agents import fleet
from taskhand._store.reports import stats

from .pages import card, expect, visit

HOUR, DAY = 3600, 86400
NOW = time.time()
NOON = (NOW // DAY - 3) * DAY + 12 * HOUR  # in UTC, three days ago


async def live_a_week(settings):
    """Through the store's own transitions, with the clock set back, and a sample before each."""
    store = Store(settings, lambda _: None)

    async def at(moment, change, **lock):
        def then(tx):
            tx.now = moment
            stats.sample(tx)
            return change(tx)

        await store.write(then, **lock)

    async def submit(moment, text):
        new = submission.NewJob(id=reading.id_prefix(moment) + str(uuid.uuid4())[13:], spec=SPEC, input=text)
        await at(
            moment, partial(submission.submit, new=new), conversation_id=new.conversation_id, create=True
        )
        return new.id

    async def run(moment, job_id, error=None):
        def end(tx):
            job = tx.job(job_id)
            lifecycle.fail(tx, job, error, "No credit.") if error else lifecycle.succeed(tx, job, "Done")

        await at(moment, partial(runs.claim, job_id=job_id, worker_id="worker"), job_id=job_id)
        await at(moment + 2, end, job_id=job_id)

    await at(NOW - 8 * DAY, partial(fleet.add_spec, spec=SPEC))
    await run(NOW - 6 * DAY, await submit(NOW - 6 * DAY, "Long ago"), "timeout")
    for moment, text in ((NOON - 5 * HOUR, "Morning"), (NOON, "Noon"), (NOON + 5 * HOUR, "Evening")):
        await run(moment, await submit(moment, text))
    slow = await submit(NOW - 30 * HOUR, "Slow")
    await run(NOW - 10 * HOUR, mended := await submit(NOW - 10 * HOUR, "Mended"), "no_credit")
    await at(NOW - 1800, lambda tx: retries.retry(tx, tx.job(mended), RetryRequest()), job_id=mended)
    await run(NOW - 1800, mended)
    await run(NOW - 600, slow, "no_credit")
    await store.close()


@pytest.fixture(scope="module")
def week():
    with Stack({"agents/echo.md": "You repeat."}) as stack, ThreadPoolExecutor() as thread:
        settings = Settings(database_url=stack.database_url)
        migrate(settings)
        thread.submit(asyncio.run, live_a_week(settings)).result()  # Playwright has this thread's loop
        yield stack.start(workers=0)


def test_the_overview_counts_each_job_once_and_lists_the_failures_that_it_counts(page, week):
    figures = page.locator(".figures dd:not(.remark)")
    for period, succeeded, failed in (
        ("7d", 4, ["Slow", "Long ago"]),
        ("24h", 1, ["Slow"]),
        ("1h", 1, ["Slow"]),
    ):
        visit(page, week, f"?period={period}")
        expect(page.locator(".tabs [aria-current]")).to_have_text(period)
        expect(figures).to_contain_text([str(succeeded), str(len(failed)), "2 s"])
        expect(card(page, "Failures by cause").locator("td.number")).to_have_text(["1"] * len(failed))
    page.get_by_role("link", name="no_credit").click()
    expect(card(page, "Jobs").locator("td.fill")).to_have_text(["Slow"])
    visit(page, week, "jobs?status=failed&period=7d")
    expect(card(page, "Failures by cause").locator("tbody tr")).to_have_count(2)
    page.get_by_role("combobox", name="Created").select_option("24h")
    expect(card(page, "Jobs")).to_contain_text("No job matches")
    expect(card(page, "Failures by cause")).to_have_count(0)


def test_a_job_that_lay_failed_for_hours_took_seconds(page, week):
    visit(page, week, "jobs")
    row = page.get_by_role("row", name="Mended")
    expect(row.get_by_role("cell", name="2 s", exact=True)).to_be_visible()
    row.get_by_role("link").click()
    expect(page.locator(".figures")).to_contain_text("Time2 sin attempt 2")
    expect(card(page, "Timeline")).to_contain_text("no_creditretried 9.5 h later")
    expect(page.locator(".axis")).to_have_text("04 s")


def test_a_span_is_typed_in_one_time_zone_and_means_the_same_in_another(page, week):
    def travel(zone):
        devtools.send("Emulation.setTimezoneOverride", {"timezoneId": zone})

    devtools, day = page.context.new_cdp_session(page), datetime.fromtimestamp(NOON, UTC)
    start, found = page.get_by_label("From", exact=True), card(page, "Jobs").locator("td.fill")
    travel("Asia/Kolkata")
    visit(page, week, "jobs?period=between")
    start.fill(f"{day:%Y}-11-02T17:00")
    expect(page).to_have_url(f"{week.url}/#/jobs?period=between&from={day:%Y}-11-02T11%3A30%3A00.000Z")
    start.press("0")
    page.evaluate("() => new Promise((resolve) => setTimeout(resolve, 100))")
    page.keyboard.press("1")
    expect(start).to_have_value(f"{day:%Y}-01-02T17:00")
    start.fill(f"{day:%Y-%m-%d}T17:00")
    page.get_by_label("To", exact=True).fill(f"{day:%Y-%m-%d}T18:00")
    expect(found).to_have_text(["Noon"])
    travel("America/Bogota")
    page.reload()
    expect(start).to_have_value(f"{day:%Y-%m-%d}T06:30")
    expect(found).to_have_text(["Noon"])
    page.go_back()
    expect(page.get_by_label("To", exact=True)).to_have_value("")
