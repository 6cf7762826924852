// The list of jobs: filters, failures by cause, and retrying or cancelling many at once.

import { fullPage, get, list, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, dollars, gist, isOpen, plural, shortId, took } from "../lib/format.js";
import { ask, button, field, form, select } from "../lib/forms.js";
import { jobLink, link, tenantColumn } from "../lib/links.js";
import { go, href } from "../lib/page.js";
import { badge, empty, heading, pager, table, toast, when, withCode } from "../lib/parts.js";
import { PERIODS, failures } from "./failures.js";

const PAGE_SIZE = 50;
const MAX_BULK = 1000;
const BULK_AT_ONCE = 4;
const STATUSES = ["queued", "running", "waiting", "succeeded", "failed", "cancelled"];
// Filters that links set, and the form only shows.
const LINKED = {
  tenant: "Tenant",
  error_code: "Cause",
  batch_id: "Batch",
  schedule: "Schedule",
  conversation_id: "Conversation",
  parent_id: "Parent",
};

export default function jobs(page) {
  const { cursor, ...filters } = page.query;
  const chosen = new Map();
  const period = filters.period in PERIODS ? filters.period : "30d";
  const showsCauses = filters.status === "failed" && !Object.keys(LINKED).some((name) => filters[name]);
  let agents, found;
  // After a link or the back button, the fields follow the address and not what was last typed.
  for (const control of document.querySelectorAll("form.filters [name]"))
    control.value = filters[control.name] ?? "";

  async function load() {
    agents ??= await list("agents");
    // Rows hold still while some are chosen.
    if (chosen.size) return found;
    const listed = fullPage("jobs", { ...apiQuery(filters), cursor, limit: PAGE_SIZE });
    const refused = (error) => (error.status < 500 ? { data: [], error } : Promise.reject(error));
    const causes = showsCauses && get("stats", { period, agent: filters.agent?.split("@")[0] });
    const fresh = await Promise.all([listed.catch(refused), causes]);
    return chosen.size ? found : (found = fresh);
  }

  function choose(some, isChosen) {
    for (const job of some) isChosen ? chosen.set(job.id, job) : chosen.delete(job.id);
    page.draw();
  }

  function chooser(label, some) {
    const onchange = (event) => choose(some, event.currentTarget.checked);
    const checked = some.every((job) => chosen.has(job.id));
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  }

  function bulkBar(listed) {
    const all = [...chosen.values()];
    const done = () => (chosen.clear(), page.refresh());
    const action = (verb, some) =>
      button(some.length ? `${verb} ${count(some.length)}` : verb, () => bulk(verb, some, done), {
        disabled: !some.length,
      });
    const chooseAll = async () => choose(await list("jobs", apiQuery(filters), MAX_BULK), true);
    return h(
      "header.bulk",
      h("span", chosen.size ? `${count(chosen.size)} selected` : "Newest first"),
      listed.next_cursor &&
        chosen.size === PAGE_SIZE &&
        button(`Select all that match, up to ${count(MAX_BULK)}`, chooseAll, { class: "link" }),
      h(
        ".actions",
        action(
          "Retry",
          all.filter((job) => job.status === "failed" && !job.parent_id), // a child is retried through its root
        ),
        action("Cancel", all.filter(isOpen)),
      ),
    );
  }

  function results(listed) {
    if (listed.error) return empty("That filter does not work", listed.error.message);
    if (!listed.data.length) return nothing(filters);
    const boxes = [
      chooser("Select all on this page", listed.data),
      (job) => chooser(`Select ${shortId(job.id)}`, [job]),
    ];
    return [bulkBar(listed), table([boxes, ...COLUMNS.toSpliced(1, 0, ...tenantColumn(listed.data))], listed.data)];
  }

  const view = ([listed, stats]) => [
    heading(
      "Jobs",
      finder(),
      h("a.button", { href: href("jobs", { status: "failed", period: "24h" }) }, "Failures by cause"),
    ),
    filterForm(filters, agents),
    stats && stats.failures.length > 0 && failures(stats, period),
    h("section.card", { "aria-label": "Jobs" }, results(listed)),
    pager(listed, (next) => href("jobs", { ...filters, cursor: next }), cursor),
  ];
  // Metadata has no index, so that search is not repeated unasked.
  page.show(load, view, filters.metadata ? 0 : undefined);
}

const COLUMNS = [
  ["Job", (job) => jobLink(job.id)],
  ["Agent", (job) => [job.parent_id && h("span.inner", { title: "A sub-agent" }), job.agent]],
  [
    "Status",
    (job) => [
      badge(job.status),
      h("span.why.wide", job.status === "failed" ? job.error.code : job.waiting_on),
    ],
  ],
  ["Input", (job) => gist(job.input ?? job.input_file), "fill wide"],
  ["Time", (job) => took(job.started_at, job.finished_at), "number wide"],
  ["Cost", (job) => dollars(job.usage.cost_usd), "number wide"],
  ["Created", (job) => when(job.created_at), "number"],
];

function finder() {
  const id = h("input", {
    name: "id",
    required: true,
    "aria-label": "Job id",
    placeholder: "Open a job by its whole id",
  });
  return form(".finder", (values) => go(path`jobs/${values.id.trim()}`), id);
}

function apiQuery({ period, from, to, metadata, ...rest }) {
  const after = period in PERIODS ? Date.now() - PERIODS[period][1] * 1000 : from;
  const instant = (time) => time && (new Date(time).toJSON() ?? time);
  const pairs = metadata?.split(/,\s*(?=[^,]*:)/).map((pair) => pair.trim().replace(/\s*:\s*/, ":"));
  return { ...rest, created_after: instant(after), created_before: instant(to), metadata: pairs };
}

function filterForm(filters, agents) {
  const { agent, status, period, from, to, metadata } = filters;
  function apply(event) {
    event.preventDefault();
    const values = { ...filters, ...Object.fromEntries(new FormData(event.currentTarget)) };
    if (values.period !== "between") values.from = values.to = null;
    if (values.status !== "failed") values.error_code = null;
    go("jobs", values);
  }
  const names = new Set([...agents.map((one) => one.name), ...(agent ? [agent] : [])]);
  const periods = Object.entries(PERIODS).map(([name, [label]]) => [name, label]);
  const time = (name, value) => h("input", { type: "datetime-local", name, value });
  const chip = ([name, label]) =>
    filters[name] &&
    h(
      "a.chip",
      { href: href("jobs", { ...filters, [name]: null }), title: "Remove this filter" },
      `${label}: ${filters[name]} ×`,
    );
  return h(
    "form.filters",
    { role: "search", onchange: apply, onsubmit: apply },
    field("Agent", select("agent", [["", "All"], ...names], agent)),
    field("Status", select("status", [["", "All"], ...STATUSES], status)),
    field("Created", select("period", [["", "Any time"], ...periods, ["between", "Between…"]], period)),
    period === "between" && [field("From", time("from", from)), field("To", time("to", to))],
    field("Metadata", h("input", { name: "metadata", value: metadata, placeholder: "key:value, key:value" })),
    h("button", { hidden: true }),
    Object.entries(LINKED).map(chip),
  );
}

function nothing(filters) {
  if (Object.keys(filters).length) return empty("No job matches", link("Clear the filters", "jobs"));
  const command = withCode(", or with `taskhand submit AGENT TEXT`.");
  return empty("No jobs yet", ["Submit one in the ", link("playground", "agents"), command]);
}

function bulk(verb, some, done) {
  const [route, past, effect] = {
    Retry: ["retry", "Retried", "Each continues from its last good step."],
    Cancel: ["cancel", "Cancelled", "Their sub-agents stop too. What their tools have done stays done."],
  }[verb];
  async function run() {
    const left = [...some];
    const refusals = [];
    async function work() {
      while (left.length)
        await post(path`jobs/${left.pop().id}/${route}`).catch((error) => refusals.push(error));
    }
    await Promise.all(Array.from({ length: BULK_AT_ONCE }, work));
    if (refusals.length === some.length) throw refusals[0];
    const refused = refusals.length ? ` ${count(refusals.length)} refused: ${refusals[0].message}` : "";
    toast(`${past} ${plural(some.length - refusals.length, "job")}.${refused}`);
    done();
  }
  ask(`${verb} ${plural(some.length, "job")}?`, `${verb} jobs`, run, h("p", effect));
}
