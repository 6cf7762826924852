// The filters of the list of jobs: in the address, in the form, and as the API takes them.

import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { field, select } from "../../lib/forms.js";
import { href } from "../../lib/page.js";
import { PERIODS } from "../failures.js";

const STATUSES = ["queued", "running", "waiting", "succeeded", "failed", "cancelled"];
const TIMES = ["from", "to"];
// Filters that links set, and the form only shows.
const LINKED = {
  tenant: "Tenant",
  error_code: "Cause",
  batch_id: "Batch",
  schedule: "Schedule",
  conversation_id: "Conversation",
  parent_id: "Parent",
  short_id: "Id ends in",
  finished_after: "Ended after",
};

/** The address that the form last asked for. */
let applied;

export function readFilters(page) {
  const { cursor, ...filters } = page.query;
  if (filters.metadata) filters.metadata = new URLSearchParams(location.hash.split("?")[1]).getAll("metadata");
  // After a link or the back button, the fields follow the address. Otherwise someone may still be typing.
  if (location.hash !== applied)
    for (const control of document.querySelectorAll("form.filters [name]"))
      control.value = (TIMES.includes(control.name) ? local(filters[control.name]) : filters[control.name]) ?? "";
  applied = null;
  return filters;
}

/** An address holds instants, so that it means the same in every time zone. A field shows the viewer's time. */
const instant = (time) => time && (new Date(time).toJSON() ?? time);

function local(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 16);
}

export function apiQuery({ period, from, to, ...rest }) {
  const after = period in PERIODS ? Date.now() - PERIODS[period][1] * 1000 : from;
  return { ...rest, created_after: instant(after), created_before: instant(to) };
}

export function filterForm(filters, agents) {
  const { agent, status, period } = filters;

  function apply(form, more) {
    const { key, value, ...given } = Object.fromEntries(new FormData(form));
    const values = { ...filters, ...given, ...more };
    for (const name of TIMES) {
      const isWhole = form.elements[name]?.validity.valid; // not while half of it is typed
      values[name] = values.period === "between" ? (isWhole ? instant(given[name]) : filters[name]) : null;
    }
    if (values.status !== "failed") values.error_code = null;
    location.hash = href("jobs", values);
    applied = location.hash;
  }

  const onchange = ({ target, currentTarget }) => !["key", "value"].includes(target.name) && apply(currentTarget);

  function onsubmit(event) {
    event.preventDefault();
    const { key, value } = event.currentTarget.elements;
    const name = key.value.trim().replace(/[\\:]/g, "\\$&");
    if (!name) return value.value ? key.focus() : apply(event.currentTarget);
    const others = (filters.metadata ?? []).filter((pair) => !pair.startsWith(`${name}:`));
    apply(event.currentTarget, { metadata: [...others, `${name}:${value.value}`] });
    key.value = value.value = "";
  }

  const names = new Set([...agents.map((one) => one.name), ...(agent ? [agent] : [])]);
  const periods = Object.entries(PERIODS).map(([name, [label]]) => [name, label]);
  const range = { min: "1970-01-01T00:00", max: "9999-01-01T00:00" };
  const time = (name) => h("input", { type: "datetime-local", name, value: local(filters[name]), ...range });
  return h(
    "form.filters",
    { role: "search", onchange, onsubmit },
    field("Agent", select("agent", [["", "All"], ...names], agent)),
    field("Status", select("status", [["", "All"], ...STATUSES], status)),
    field("Created", select("period", [["", "Any time"], ...periods, ["between", "Between…"]], period)),
    period === "between" && [field("From", time("from")), field("To", time("to"))],
    h(
      ".pair",
      field("Metadata key", h("input", { name: "key" })),
      field("Value", h("input", { name: "value" })),
      h("button", "Add filter"),
    ),
    h(".chips", chips(filters)),
  );
}

/** In a key, the API takes a colon or a backslash after a backslash. */
const equation = (pair) => pair.replace(/^((?:\\.|[^\\:])*):/s, (_, key) => `${key.replace(/\\([\\:])/g, "$1")} = `);

function chips(filters) {
  const chip = (text, without) =>
    h("a.chip", { href: href("jobs", { ...filters, ...without }), title: "Remove this filter" }, `${text} ×`);
  const shown = (name) => (name === "finished_after" ? dateTime(filters[name]) : filters[name]);
  const { metadata = [] } = filters;
  return [
    Object.entries(LINKED).map(([name, label]) => filters[name] && chip(`${label}: ${shown(name)}`, { [name]: null })),
    metadata.map((pair, index) => chip(equation(pair), { metadata: metadata.toSpliced(index, 1) })),
  ];
}
