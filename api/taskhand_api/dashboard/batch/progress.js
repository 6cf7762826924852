// Where a batch or an eval stands: in a row of a list, and on its own page.

import { h } from "../lib/dom.js";
import { count, dollars, shortId } from "../lib/format.js";
import { link } from "../lib/links.js";
import { badge, meter, notice, when, withCode } from "../lib/parts.js";
import { waitTitle } from "../job/standing.js";

/** Those that ran to an end. A row that was cancelled or skipped is not done. */
export const rowsDone = ({ counts }) => counts.succeeded + counts.failed;
export const spent = (batch) => dollars(batch.spent_usd ?? batch.usage.cost_usd);
export const nameOf = (batch) => batch.name ?? shortId(batch.id);
export const addressOf = (batch) => `${batch.is_eval ? "evals" : "batches"}/${batch.id}`;

/** A row that is only in line for a busy worker has no reason. */
const isHeldUp = ({ status, waiting_on, waiting_reason }) =>
  status === "running" && waiting_on && (waiting_on !== "worker" || waiting_reason);

export const isStalled = (batch) => isHeldUp(batch) && batch.waiting_on === "worker";

export const statusBadge = (batch) => badge(isStalled(batch) ? "stalled" : batch.status);

export function hindrance(batch) {
  if (batch.pause_reason) return notice("warn", "Paused", batch.pause_reason.message);
  return isHeldUp(batch) && notice("warn", waitTitle(batch.waiting_on), withCode(batch.waiting_reason ?? ""));
}

export function progress(batch) {
  const { succeeded, failed, cancelled, skipped, running } = batch.counts;
  const parts = [
    [succeeded, "good"],
    [failed, "bad"],
    [cancelled + skipped, "idle"],
    [running, "faint"],
  ];
  return meter(`${rowsDone(batch)} of ${batch.total} rows done`, batch.total, ...parts);
}

export const COLUMNS = [
  ["File", (batch) => link(nameOf(batch), addressOf(batch)), "fill"],
  ["Agent", (batch) => batch.agent, "wide"],
  ["Status", (batch) => h("span", { title: batch.pause_reason?.message ?? batch.waiting_reason }, statusBadge(batch))],
  ["Progress", progress, "wide"],
  ["Done", (batch) => `${count(rowsDone(batch))} of ${count(batch.total)}`, "number"],
  ["Failed", (batch) => count(batch.counts.failed), "number wide"],
  ["Cost", spent, "number wide"],
  ["Created", (batch) => when(batch.created_at), "number wide"],
];
