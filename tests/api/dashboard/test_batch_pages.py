"""Uploading a batch, following it, opening its results, and an eval's page."""

import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from harness import eventually
from harness.waiting import PATIENCE_SECONDS
from taskhand.testing import Gate, http_error, say

from .pages import (
    card,
    download,
    expect,
    expect_no_sideways_scroll,
    expect_status,
    lose_next_answer,
    press,
    refresh,
    visit,
)

OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


def taxed(asked):
    sale = json.loads(asked.user_text)
    return http_error(400) if sale["item"] == "tea" else say({"tax": sale["price"] / 10, "remark": "=1+1"})


def choose(page, stack, file, agent):
    visit(page, stack, "batches")
    press(page, "Upload a file")
    page.locator("[type=file]").set_input_files(file)
    page.get_by_role("combobox", name="Agent").select_option(agent)


def start(stack, content, **options):
    return stack.http.post("/v1/batches", params=options, content=content).raise_for_status().json()["id"]


def until(page, stack, batch_id, status):
    def at_rest():
        batch = stack.get(f"/v1/batches/{batch_id}")
        return (batch["status"], batch["counts"]["running"]) == (status, 0)

    eventually(at_rest)
    refresh(page)
    expect_status(page, status)


def rows(within, name):
    return within.get_by_role("group", name=name).locator("tbody tr")


def figure(page, name):
    return page.locator(".figures > div").filter(has_text=name)


def test_a_file_is_seen_and_mended_before_it_runs_and_its_rows_are_shown(page, stack, tmp_path):
    page.refusals += ["422", "ERR_UPLOAD_FILE_CHANGED"]
    stack.model.script = taxed
    file = tmp_path / "<b>é.csv"
    file.write_text("item;price\ncafé;2,50\ntea;1\n" + "milk;n/a\n" * 5, "mac_roman")
    os.utime(file, (file.stat().st_mtime - 60,) * 2)  # Chromium misses a change within a second
    choose(page, stack, file, "taxer")
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile("line 2 .* not UTF-8.* choose its “Encoding”")
    )
    page.get_by_label("Encoding").select_option("mac_roman")
    expect(rows(page, "First rows")).to_have_text(["2café2.5", "3tea1"])
    expect(rows(page, "Rows that cannot run")).to_have_text(
        [f'{n}price"n/a" is not a number' for n in range(4, 9)]
    )
    expect(page.get_by_role("dialog")).to_contain_text("or tick “Skip the rows that cannot run”")

    file.write_text("item;price\ncafé;2,50\ntea;1\nmilk;n/a\n", "mac_roman")
    press(page, "Check again")
    expect(page.get_by_role("dialog")).to_contain_text("Choose the file again")
    page.locator("[type=file]").set_input_files(file)
    page.get_by_label("Skip the rows").check()
    expect(rows(page, "Rows that cannot run")).to_have_count(1)
    assert stack.model.calls == 0
    press(page, "Start batch")
    expect(page.locator("h1")).to_contain_text("<b>é.csv")
    batch_id = page.url.rpartition("/")[2]
    until(page, stack, batch_id, "finished")
    expect(figure(page, "Rows done")).to_have_text("Rows done2of 3; 1 skipped")
    expect(rows(page, "Succeeded rows")).to_have_text([re.compile(r'^2.*café.*"tax": 0.25')])
    expect(rows(page, "Failed rows")).to_have_text([re.compile("^3.*tea.*400")])
    expect(rows(page, "Skipped rows")).to_have_text([re.compile('^4.*column "price": "n/a" is not a number')])

    stack.model.script = [say({"tax": 0, "remark": "free"})]
    press(page, "Retry failed rows")
    expect(rows(page, "Succeeded rows")).to_have_count(2)
    expect(card(page, "Failed rows")).to_have_count(0)
    assert "\ncafé;2,50;0,25;" in download(page, "CSV").path().read_text("utf-8-sig")
    assert len(download(page, "JSON Lines").path().read_bytes().splitlines()) == 3
    assert download(page, "Excel").suggested_filename.endswith("é-results.xlsx")
    page.refusals.append("404")  # a look that crosses the deletion
    press(page, "Delete")
    press(page, "Delete batch")
    expect(page.locator("h1")).to_have_text("Batches")
    assert stack.http.get(f"/v1/batches/{batch_id}").status_code == 404


def test_an_upload_runs_once_if_its_answer_is_lost_and_not_at_all_if_it_is_stopped(page, stack, tmp_path):
    def batches():
        return [batch["id"] for batch in stack.list("/v1/batches") if batch["name"] == file.name]

    file = tmp_path / "once.csv"
    file.write_text("text\n" + f"{'a' * 100_000}\n" * 10)
    choose(page, stack, file, "remote")
    expect(rows(page, "First rows")).to_have_count(5)
    network = page.context.new_cdp_session(page)
    conditions = {"offline": False, "latency": 0, "downloadThroughput": -1}
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", conditions | {"uploadThroughput": 100_000})
    press(page, "Start batch")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", re.compile(r"^0\.\d"))
    with page.expect_event("requestfailed"):
        page.keyboard.press("Escape")
    expect(page.locator("#toast")).to_have_text("The upload was stopped.")
    network.send("Network.emulateNetworkConditions", conditions | {"uploadThroughput": -1})
    assert batches() == []

    file.write_text("text\na\n")
    choose(page, stack, file, "remote")
    lose_next_answer(page, re.compile(r"/v1/batches\?agent"), post_data=file.read_bytes())
    press(page, "Start batch")
    expect(page.get_by_role("alert")).to_contain_text("The API does not answer")
    (batch_id,) = batches()
    press(page, "Start batch")
    expect(page).to_have_url(re.compile(batch_id))
    expect_status(page, "stalled")
    expect(page.locator(".notice")).to_contain_text('No worker serves the queue "elsewhere"')

    choose(page, stack, file, "remote")
    press(page, "Attach to that batch")
    expect(page).to_have_url(re.compile(batch_id))
    choose(page, stack, file, "remote")
    press(page, "Run it again")
    expect_status(page, "stalled")
    assert len(batches()) == 2
    press(page, "Cancel")
    press(page, "Cancel batch")
    expect(figure(page, "Rows done")).to_have_text("Rows done0of 1; 1 cancelled")
    stack.post(f"/v1/batches/{batch_id}/cancel")


def test_a_budget_typed_after_a_lost_answer_goes_to_the_same_batch(page, stack, tmp_path):
    file = tmp_path / "lost.csv"
    file.write_text(f"text\n{tmp_path.name}\n")
    choose(page, stack, file, "remote")
    lose_next_answer(page, re.compile(r"/v1/batches\?agent"), post_data=file.read_bytes())
    press(page, "Start batch")
    expect(page.get_by_role("alert")).to_contain_text("The API does not answer")
    first = stack.list("/v1/batches")[0]
    page.get_by_label("Budget in USD").fill("5")
    press(page, "Start batch")
    expect(page.locator("h1")).to_contain_text("lost.csv")
    latest = stack.list("/v1/batches")[0]
    stack.post(f"/v1/batches/{latest['id']}/cancel")
    assert (latest["id"], latest["budget_usd"]) == (first["id"], 5)


def test_an_upload_that_is_stopped_too_late_links_to_its_batch(page, stack, tmp_path):
    file = tmp_path / "late.csv"
    file.write_text(f"text\n{tmp_path.name}\n")
    choose(page, stack, file, "remote")

    def accept_and_escape(route):
        route.fetch(post_data=file.read_bytes())
        page.keyboard.press("Escape")

    page.route(re.compile(r"/v1/batches\?agent"), accept_and_escape, times=1)
    press(page, "Start batch")
    link = page.locator("#toast", has_text="The batch had already begun.").get_by_role("link")
    address = link.get_attribute("href")
    batch = stack.list("/v1/batches")[0]
    stack.post(f"/v1/batches/{batch['id']}/cancel")
    assert (address, batch["name"]) == (f"#/batches/{batch['id']}", file.name)


def test_a_samples_results_are_on_the_page_before_the_rest_is_paid_for(page, stack, tmp_path):
    stack.model.script = lambda asked: say(f"Heard {asked.user_text}")
    file = tmp_path / "sample.csv"
    file.write_text("text\na\nb\nc\n")
    page.set_viewport_size({"width": 360, "height": 700})
    choose(page, stack, file, "helper")
    page.get_by_label("Pause after rows").fill("2")
    press(page, "Start batch")
    expect(page.locator("h1")).to_contain_text("sample.csv")
    until(page, stack, page.url.rpartition("/")[2], "paused")
    expect(rows(page, "Succeeded rows")).to_contain_text(["Heard", "Heard"])
    expect_no_sideways_scroll(page)
    assert stack.model.calls == 2
    press(page, "Resume")
    press(page, "Resume batch")
    expect(rows(page, "Succeeded rows")).to_have_count(3)


def test_a_paused_batch_shows_its_failures_and_a_retry_runs_them(page, stack):
    stack.model.script = lambda _: http_error(400)
    batch_id = start(stack, "text\n" + "row\n" * 20, agent="helper")
    visit(page, stack, f"batches/{batch_id}")
    until(page, stack, batch_id, "paused")
    expect(figure(page, "Failed").locator("dd").first).to_have_text("20")
    expect(rows(page, "Failed rows")).to_have_count(20)
    stack.model.script = lambda _: say("Fine")
    press(page, "Retry failed rows")
    press(page, "Resume batch")
    until(page, stack, batch_id, "finished")
    expect(card(page, "Progress")).to_contain_text("20 succeeded")


def test_a_budget_is_changed_while_it_runs_but_never_to_below_what_is_spent(page, stack):
    page.refusals.append("422")
    gate = Gate()
    replies = {
        "bad": http_error(400),
        "paid": say("Fine").with_usage(0, 5000),
        "slow": say("Fine").held(gate),
    }
    stack.model.script = lambda asked: replies[asked.user_text]
    batch_id = start(stack, "text\nbad\npaid\nslow\n", agent="helper", column="text")
    eventually(lambda: stack.get(f"/v1/batches/{batch_id}")["counts"]["running"] == 1)
    visit(page, stack, f"batches/{batch_id}")
    press(page, "Budget")
    page.get_by_label("Budget in USD").fill("5")
    press(page, "Set budget")
    expect(figure(page, "Spent")).to_contain_text("$0.01of a budget of $5.00")
    press(page, "Pause")
    expect_status(page, "paused")
    replies["bad"] = say("Mended")
    press(page, "Retry failed rows")
    page.get_by_label("Budget in USD").fill("0.005")
    press(page, "Resume batch")
    expect(page.get_by_role("dialog").locator(".field .error")).to_contain_text("already spent $0.01")
    page.get_by_label("Budget in USD").fill("6")
    press(page, "Resume batch")
    gate.release()
    expect(rows(page, "Succeeded rows")).to_contain_text(["Mended", "Fine", "Fine"])


def opened(file, profile, *options):
    """The cells of the first row of data, as LibreOffice takes them: numbers as floats, formulas refused."""
    command = ["soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless", *options]
    command += ["--convert-to", "fods", "--outdir", file.parent, file]
    subprocess.run(command, check=True, capture_output=True, timeout=PATIENCE_SECONDS)
    cells = list(ElementTree.parse(file.with_suffix(".fods")).iterfind(".//{*}table-row"))[1]
    assert not any("formula" in name for cell in cells for name in cell.attrib)
    return [
        float(cell.get(f"{OFFICE}value"))
        if cell.get(f"{OFFICE}value-type") == "float"
        else cell.findtext("{*}p")
        for cell in cells
    ]


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not on the PATH.")
@pytest.mark.parametrize(
    ("content", "locale"),
    [('item,price,code\ncafé,"1,234.50",007\n', 1033), ("item;price;code\ncafé;1.234,50;007\n", 1031)],
    ids=["English", "German"],
)
def test_libreoffice_opens_the_downloads_with_their_numbers(stack, tmp_path_factory, content, locale):
    stack.model.script = lambda asked: taxed(asked).with_usage(0, 5000)
    batch_id = start(stack, content.encode(), agent="taxer")
    eventually(lambda: stack.get(f"/v1/batches/{batch_id}")["status"] == "finished")
    profile, folder = tmp_path_factory.getbasetemp() / "office", tmp_path_factory.mktemp("results")
    for format in ("csv", "xlsx"):
        answer = stack.http.get(f"/v1/batches/{batch_id}/results", params={"format": format})
        (folder / f"{format}.{format}").write_bytes(answer.content)
    # As that locale's spreadsheet splits a CSV and reads its numbers, in UTF-8.
    as_there = f"--infilter=CSV:{ord(content[4])},34,76,1,,{locale}"
    ending = ["succeeded", None, pytest.approx(0.01, rel=0.01)]
    assert opened(folder / "csv.csv", profile, as_there)[:8] == ["café", 1234.5, 7, 123.45, "'=1+1", *ending]
    assert opened(folder / "xlsx.xlsx", profile)[:8] == ["café", 1234.5, "007", 123.45, "=1+1", *ending]


def test_an_eval_plots_its_variants_in_both_themes_on_a_phone_and_by_keyboard(page, stack):
    def reply(asked):
        if asked.model != "gpt-5-nano":
            return say(asked.user_text)
        return http_error(400) if asked.user_text == "jam" else say("<b>tea")

    stack.model.script = reply
    query = "agent=helper&model=gpt-5-mini&model=gpt-5-nano&column=text&expect=right&name=drinks.csv"
    content = "text,right\nmilk,Milk\n<b>tea,<b>tea\njam,jam\nsalt,\n"
    started = stack.http.post(f"/v1/evals?{query}&skip_bad_rows=1", content=content).raise_for_status().json()
    visit(page, stack, "evals")
    page.get_by_role("link", name="drinks.csv").press("Enter")
    until(page, stack, started["id"], "finished")
    expect(card(page, "Summary")).to_contain_text("That could be chance")
    plot = card(page, "Score against cost")
    dear = plot.get_by_role("img", name="helper on gpt-5-mini: 100.0% (43.9% to 100.0%)").locator("b")
    cheap = plot.get_by_role("img", name="helper on gpt-5-nano: 33.3% (6.1% to 79.2%)").locator("b")
    assert dear.bounding_box()["x"] > cheap.bounding_box()["x"]
    assert dear.bounding_box()["y"] < cheap.bounding_box()["y"]
    expect(rows(page, "Skipped rows")).to_have_text([re.compile("no expected value")])

    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert min(page.locator(".mark, .answer p, .answer .badge, .shares").evaluate_all(CONTRASTS)) > 4
    page.set_viewport_size({"width": 360, "height": 700})
    expect_no_sideways_scroll(page)
    page.get_by_role("group", name="Each variant's figures").focus()
    cost = card(page, "Variants").get_by_role("columnheader", name="Median time")
    for _ in range(12):
        page.keyboard.press("ArrowRight")
    expect(cost).to_be_in_viewport()
    answers = card(page, "Rows where the variants disagree").locator(".answer")
    expect(answers).to_contain_text(["milk", "<b>tea", "jam", "400"])
    answers.first.get_by_role("link").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(card(page, "Transcript")).to_contain_text("<b>tea")


# WCAG's ratio of each element's text to the nearest opaque colour behind it.
CONTRASTS = """elements => elements.map((element) => {
  const linear = (part) => ((part / 255 + 0.055) / 1.055) ** 2.4;
  const light = (colour) => {
    const [red, green, blue] = colour.match(/\\d+/g).map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  let behind = element;
  while (!getComputedStyle(behind).backgroundColor.startsWith("rgb(")) behind = behind.parentElement;
  const ratio = light(getComputedStyle(element).color) / light(getComputedStyle(behind).backgroundColor);
  return Math.max(ratio, 1 / ratio);
})"""
