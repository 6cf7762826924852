// Failed jobs grouped by cause, for the overview and the list of jobs.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { href } from "../lib/page.js";
import { card, table } from "../lib/parts.js";

export const PERIODS = {
  "1h": ["Last hour", 3600],
  "6h": ["Last 6 hours", 6 * 3600],
  "24h": ["Last 24 hours", 86400],
  "7d": ["Last 7 days", 7 * 86400],
  "30d": ["Last 30 days", 30 * 86400],
};

/** `filters` are those of the list that has the jobs which were counted. `nothing` is for when it has none. */
export function failures(found, filters, nothing) {
  const jobsOf = ({ code, agent }) =>
    href("jobs", { ...filters, status: "failed", error_code: code, agent: filters.agent ?? agent });
  const columns = [
    ["Cause", (cause) => h("a.mono", { href: jobsOf(cause) }, cause.code)],
    ["Agent", (cause) => cause.agent],
    [
      "Latest message",
      (cause) => h("a.plain", { href: href(`jobs/${cause.job_id}`) }, cause.message),
      "fill wide",
    ],
    ["Jobs", (cause) => count(cause.jobs), "number"],
  ];
  const body = found.failures.length
    ? table(columns, found.failures, (cause) => `${cause.code} ${cause.agent}`)
    : nothing;
  return card("Failures by cause", body, found.more_failures && h("span.muted", "There are more than these"));
}
