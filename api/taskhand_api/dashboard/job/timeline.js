// Where a job's time went: its steps, and the waits and crashes between them.

import { h } from "../lib/dom.js";
import { dollars, duration, secondsBetween, tokens, took } from "../lib/format.js";
import { table } from "../lib/parts.js";
import { waitTitle } from "./standing.js";
import { forkButton, inspect, isReused, stepStatus, stepTitle, stepTone } from "./step.js";
import { WAIT_KINDS } from "./waits.js";
import { modelTries, pastFailures } from "./watch.js";

const SHORTEST_SHOWN_REQUEUE_SECONDS = 0.5;

export function timeline({ job, steps, events, children }) {
  const tries = modelTries(events);
  const childById = new Map((children.get(job.id) ?? []).map((child) => [child.id, child]));
  const usageOf = (step) => (step.kind === "agent" ? childById.get(step.input.job_id) : step)?.usage;
  const inside = Map.groupBy(
    steps.flatMap((step) => stepRows(job, step, usageOf(step), tries.get(step.key))),
    (row) => row.outer,
  );
  const withInner = (row) => [row, ...((row.step && inside.get(row.step)) ?? []).flatMap(withInner)];
  const failures = pastFailures(events);
  const rows = [...failures.map(failureRow), ...pauses(job, events), ...(inside.get(undefined) ?? [])]
    .sort((a, b) => new Date(a.from) - new Date(b.from))
    .flatMap(withInner);
  // The clock stands still while the job lies failed, or hours of that would squeeze its work to nothing.
  const rested = (time) => (sum, { from, to }) =>
    sum + Math.max(0, Math.min(secondsBetween(from, time), secondsBetween(from, to)));
  const clock = (time) => secondsBetween(job.created_at, time) - failures.reduce(rested(time), 0);
  const total = Math.max(clock(job.finished_at), 0.001);
  const percent = (seconds) => `${Math.min(100, Math.max(0, (100 * seconds) / total))}%`;
  const secondsOf = (row) => clock(row.to ?? job.finished_at) - clock(row.from);

  function bar(row) {
    if (row.remark) return h("span.muted.wide", row.remark);
    const style = { left: percent(clock(row.from)), width: percent(secondsOf(row)) };
    return h(".track", h("i", { class: row.tone, style }));
  }

  const columns = [
    ["Step", (row) => row.label, "label"],
    [h(".axis", h("span", "0"), h("span", duration(total))), bar, "fill"],
    ["Time", (row) => !row.remark && duration(secondsOf(row)), "number"],
    ["Tokens", ({ usage }) => usage && tokens(usage), "number wide"],
    ["Cost", ({ usage }) => usage && dollars(usage.cost_usd), "number wide"],
    [h("span.unseen", "Actions"), ({ step }) => step && forkButton(job, step), "number"],
  ];
  return h(
    ".timeline",
    table(columns, rows, (row) => row.key),
  );
}

function failureRow({ id, error, from, to }) {
  const text = h("span.muted", { title: error.message }, error.code);
  const label = [h("span.kind.bad", "failed"), text];
  return { key: `failure ${id}`, label, from, to, remark: `retried ${took(from, to)} later` };
}

/** The step's row, after one for each earlier try of it. */
function stepRows(job, step, usage, tries = []) {
  const { key, outer } = step;
  const label = (tone, name, remark) => [
    h("span.kind", { class: tone }, step.kind),
    outer && h("span.inner"),
    name,
    remark && h("span.muted", ` ${remark}`),
  ];
  const earlier = tries.slice(0, -1).map((span, index) => ({
    ...span,
    key: `${key} ${index}`,
    outer,
    label: label("idle", step.name, "no answer"),
    tone: "idle",
  }));
  const open = h("button.link.step", { onclick: () => inspect(job, step), title: key }, stepTitle(step));
  const tone = stepTone(step);
  const own = {
    key,
    step,
    outer,
    usage,
    label: label(tone, open, ["failed", "unknown"].includes(step.status) && stepStatus(step)),
    tone,
    from: earlier.length ? tries.at(-1).from : step.started_at,
    to: step.finished_at ?? tries.at(-1)?.to,
    remark: isReused(job, step) && "reused from the original",
  };
  return [...earlier, own];
}

/** The spans in which no step could run. Approvals, waits and sub-agents are steps, and have rows as such. */
function pauses(job, events) {
  const rows = [];
  let open;
  for (const { id, type, data, created_at } of events) {
    if (!type.startsWith("job.") && type !== "step.started") continue;
    if (open) open.to = created_at;
    const [kind, tone, text] = describe(type, data) ?? [];
    const label = [h("span.kind", { class: tone }, kind), h("span.muted", { title: data.reason }, text)];
    const isRoutine = kind === "queued" && id > 1;
    open = kind && { key: `event ${id}`, label, tone, from: created_at, isRoutine };
    if (open) rows.push(open);
  }
  return rows.filter(
    (row) => !row.isRoutine || secondsBetween(row.from, row.to) >= SHORTEST_SHOWN_REQUEUE_SECONDS,
  );
}

function describe(type, data) {
  if (type === "job.queued" && data.crashes) return ["crash", "bad", "Its worker was lost"];
  if (type === "job.queued" && data.attempt) return ["retry", "idle", `Attempt ${data.attempt}`];
  if (type === "job.queued") return ["queued", "idle", data.reason ?? "In the queue"];
  if (type !== "job.waiting" || ["approval", "children", ...WAIT_KINDS].includes(data.waiting_on))
    return null;
  return ["waiting", "warn", waitTitle(data.waiting_on)];
}
