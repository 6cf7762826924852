// Schedules: the list, and one with its next ticks and its latest jobs.

import { change, get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, count, dateTime, dollars, duration, plural, secondsBetween } from "../lib/format.js";
import { ask, button } from "../lib/forms.js";
import { agentLink, crumb, jobLink, link, otherTenant, scheduleLink, withTenant } from "../lib/links.js";
import { go } from "../lib/page.js";
import { badge, card, empty, facts, figures, heading, notice, table, when, withCode } from "../lib/parts.js";
import { needing } from "../lib/rights.js";
import { prose } from "../lib/values.js";
import { FIGURE_COLUMNS, statusCell } from "./jobs/list.js";

const OVERDUE_SECONDS = 60;
const UNITS = { day: 86400, hour: 3600, minute: 60 };

function statusOf({ paused, error, last_outcome, next_at }) {
  if (paused) return "paused";
  if (error) return last_outcome === "delayed" ? "delayed" : "failing";
  return secondsBetween(next_at) > OVERDUE_SECONDS ? "overdue" : "active";
}

const remark = ({ error, last_outcome }) => error?.code ?? (last_outcome === "skipped" && "last tick skipped");

function timetable({ cron, timezone, every_seconds: seconds }) {
  if (cron) return [h("code", cron), " ", h("span.why", timezone)];
  const [unit, size] = Object.entries(UNITS).find(([, size]) => seconds % size === 0) ?? ["second", 1];
  return `every ${seconds === size ? unit : plural(seconds / size, unit)}`;
}

function soon(time) {
  if (!time) return NONE;
  const seconds = Math.ceil(-secondsBetween(time));
  return when(time, seconds > 0 ? `in ${duration(seconds)}` : "due");
}

const lastJob = ({ last_job_id: id, last_job_status: status }) =>
  status ? [jobLink(id), " ", badge(status)] : NONE;

function controls(page, { name, paused }) {
  const act = (verb) => post(path`schedules/${name}/${verb}`);
  return needing(
    "submit",
    button(paused ? "Resume" : "Pause", () => act(paused ? "resume" : "pause").then(page.refresh)),
    button("Run now", async () => go(`jobs/${(await act("run")).id}`)),
  );
}

export function schedules(page) {
  const columns = [
    ["Schedule", (one) => scheduleLink(one.name, one)],
    ["Agent", (one) => one.agent, "wide"],
    ["Status", (one) => [badge(statusOf(one)), h("span.why.wide", remark(one))]],
    ["When", timetable, "fill wide"],
    ["Last job", lastJob, "wide"],
    ["Next", (one) => soon(one.next_at), "number"],
    [h("span.unseen", "Actions"), (one) => !otherTenant(one) && h(".actions.in-row", controls(page, one)), "wide"],
  ];
  const advice = withCode("Make one with `taskhand schedules put NAME AGENT TEXT --cron '0 9 * * *'`.");
  const rows = (found) => table(withTenant(columns, found), found, (one) => `${one.tenant}/${one.name}`);
  const view = (found) => [
    heading("Schedules"),
    h(".card", found.length ? rows(found) : empty("No schedules yet", advice)),
  ];
  page.showList("schedules", view, ["First", "Next"]);
}

const JOB_COLUMNS = [["Job", (job) => jobLink(job.id)], ["Status", statusCell, "fill"], ...FIGURE_COLUMNS];

export function schedule(page, name) {
  page.title = name;
  const view = ([found, jobs]) => [
    heading(
      [crumb("Schedules", "schedules"), name, badge(statusOf(found))],
      controls(page, found),
      needing("submit", button("Delete", () => remove(name))),
    ),
    problem(found),
    figures(
      ["Next tick", soon(found.next_at), found.next_at && dateTime(found.next_at)],
      ["Last tick", found.last_tick_at ? when(found.last_tick_at) : NONE, found.last_outcome],
      ["Skipped ticks", count(found.skipped_ticks), found.skipped_ticks > 0 && "an earlier job had not ended"],
      ["Failed ticks", count(found.failed_ticks), found.failed_ticks > 0 && "the job was refused"],
    ),
    h(
      ".split",
      card(
        "Latest jobs",
        jobs.data.length ? table(JOB_COLUMNS, jobs.data) : empty("No jobs yet"),
        link("See all its jobs", "jobs", { schedule: name }),
      ),
      card("Details", details(found)),
    ),
  ];
  const load = () => Promise.all([get(path`schedules/${name}`), get("jobs", { schedule: name, limit: 10 })]);
  page.show(load, view);
}

function problem(found) {
  const { error, last_outcome } = found;
  if (error && last_outcome === "delayed") return notice("warn", "A tick is delayed", withCode(error.message));
  if (error) return notice("bad", "The last tick made no job", withCode(error.message));
  return statusOf(found) === "overdue" && notice("warn", "A tick is overdue", "Is any worker running?");
}

function details(found) {
  const input = found.input ?? found.input_file;
  return facts([
    ["Agent", agentLink(found.agent)],
    ["When", timetable(found)],
    ["Upcoming, in your time zone", !found.paused && found.upcoming.map((time) => h("div", dateTime(time)))],
    ["If running", found.if_running],
    ["Input", input != null && prose(input)],
    ["Conversation", found.conversation_id],
    ["Budget", found.budget_usd && `${dollars(found.budget_usd)} a job`],
    ["Key", found.key_name],
    ["Changed", dateTime(found.updated_at)],
  ]);
}

function remove(name) {
  const work = () => change("DELETE", path`schedules/${name}`).then(() => go("schedules"));
  ask(`Delete ${name}?`, "Delete schedule", work, h("p", "Its jobs stay, and those that are running go on."));
}
