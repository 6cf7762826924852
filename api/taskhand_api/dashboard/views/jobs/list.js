// The list of jobs, with the causes of those that failed.

import { fullPage, get, list, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { dollars, gist, isStalled, jobStatus, timeOf } from "../../lib/format.js";
import { form } from "../../lib/forms.js";
import { buttonLink, jobLink, link, withTenant } from "../../lib/links.js";
import { PAGE_SIZE, go } from "../../lib/page.js";
import { badge, empty, heading, table, when, withCode } from "../../lib/parts.js";
import { failures } from "../failures.js";
import { Selection } from "./bulk.js";
import { apiQuery, filterForm, readFilters } from "./filters.js";

const WHOLE_ID_CHARACTERS = 36;

export default function jobs(page) {
  const { cursor } = page.query;
  const filters = readFilters(page);
  const selection = new Selection(page, (most) => list("jobs", apiQuery(filters), most));
  let agents, found;

  async function load() {
    agents ??= await list("agents");
    // Rows hold still while some are chosen.
    if (selection.size) return found;
    const { status, ...query } = apiQuery(filters);
    const refused = (error) => (error.status < 500 ? { data: [], error } : Promise.reject(error));
    const fresh = await Promise.all([
      fullPage("jobs", { ...query, status, cursor, limit: PAGE_SIZE }).catch(refused),
      status === "failed" && !query.error_code && get("stats/failures", query).catch(refused),
    ]);
    return selection.size ? found : (found = fresh);
  }

  function results(listed) {
    if (listed.error) return empty("That filter does not work", listed.error.message);
    if (!listed.data.length) return nothing(filters);
    const columns = withTenant(COLUMNS, listed.data);
    return [selection.bar(listed), table([selection.column(listed.data), ...columns], listed.data)];
  }

  const view = ([listed, causes]) => [
    heading("Jobs", finder(), buttonLink("Failures by cause", "jobs", { status: "failed", period: "24h" })),
    filterForm(filters, agents),
    causes.failures?.length > 0 && failures(causes, filters),
    h("section.card", { "aria-label": "Jobs" }, results(listed)),
    page.pager(listed, "jobs", filters),
  ];
  // These have no index, so they are not searched for again unasked.
  page.show(load, view, filters.metadata || filters.short_id ? 0 : undefined);
}

export function statusCell(job) {
  const why = job.status === "failed" ? job.error.code : isStalled(job) ? "silent worker" : job.waiting_on;
  return [badge(jobStatus(job)), h("span.why.wide", why)];
}

export const FIGURE_COLUMNS = [
  ["Time", timeOf, "number wide"],
  ["Cost", (job) => dollars(job.usage.cost_usd), "number wide"],
  ["Created", (job) => when(job.created_at), "number"],
];
const COLUMNS = [
  ["Job", (job) => jobLink(job.id)],
  ["Agent", (job) => [job.parent_id && h("span.inner", { title: "A sub-agent" }), job.agent]],
  ["Status", statusCell],
  ["Input", (job) => gist(job.input ?? job.input_file), "fill wide"],
  ...FIGURE_COLUMNS,
];

function finder() {
  async function find(values) {
    const id = values.id.trim().toLowerCase();
    if (id.length >= WHOLE_ID_CHARACTERS) return go(path`jobs/${id}`);
    const { data } = await get("jobs", { short_id: id, limit: 2 });
    if (!data.length) throw new Error(`No job's id ends in ${id}.`);
    data.length === 1 ? go(`jobs/${data[0].id}`) : go("jobs", { short_id: id });
  }
  const id = h("input", {
    name: "id",
    required: true,
    pattern: "\\s*\\S{8,}\\s*",
    title: "A job's whole id, or at least its last 8 characters",
    "aria-label": "Job id",
    placeholder: "Open a job by its id",
  });
  return form(".finder", find, id);
}

function nothing(filters) {
  if (Object.keys(filters).length) return empty("No job matches", link("Clear the filters", "jobs"));
  const command = withCode(", or with `taskhand submit AGENT TEXT`.");
  return empty("No jobs yet", ["Submit one in the ", link("playground", "agents"), command]);
}
