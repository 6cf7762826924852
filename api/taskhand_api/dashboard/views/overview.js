// How the fleet is doing: work over time, queues and workers.

import { get, me } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { NONE, compact, count, dollars, duration, plural } from "../lib/format.js";
import { link } from "../lib/links.js";
import { href } from "../lib/page.js";
import { badge, card, empty, figures, heading, meter, notice, table, tabs, when, withCode } from "../lib/parts.js";
import { alive, configProblems } from "../agent/problems.js";
import { listWorkers } from "./agents.js";
import { PERIODS, failures } from "./failures.js";

export default function overview(page) {
  const period = page.query.period ?? "1h";
  const load = () => Promise.all([get("stats", { period }), listWorkers()]);
  const periods = Object.keys(PERIODS).map((name) => [name, name]);
  const view = ([stats, workers]) => [
    heading(
      "Overview",
      tabs("Period", periods, period, (value) => href("", { period: value })),
      stats.flower_url && h("a.button", { href: stats.flower_url, target: "_blank" }, "Open Flower"),
    ),
    warnings(stats, workers),
    headline(stats),
    h(".grid", charts(stats)),
    !me.tenant && h(".grid", queueCard(stats.queues, workers), workerCard(workers)),
    failures(stats, { finished_after: stats.total.start_at }, noFailures(stats.total)),
  ];
  page.show(load, view, 5000);
}

const endedIn = (total) => total.succeeded + total.failed + total.cancelled;
const sum = (items, name) => items.reduce((total, item) => total + item[name], 0);

function warnings({ total, queues }, workers) {
  const isQuiet = !queues.length && !endedIn(total);
  const stalled = sum(queues, "stalled");
  const playground = link("try an agent in the playground", "agents");
  return [
    !me.tenant && !alive(workers).length
      ? notice("warn", "No worker is running", withCode("Jobs wait until you start one: `taskhand worker`"))
      : isQuiet && notice("active", "No jobs in this period", ["Choose a longer one, or ", playground, "."]),
    stalled > 0 &&
      notice("bad", `${plural(stalled, "job")} stalled`, [
        "A worker has fallen silent, and the next live one will resume its jobs. ",
        link("See them", "jobs", { status: "running" }),
      ]),
    configProblems(workers),
  ];
}

const noFailures = ({ failed }) =>
  failed
    ? empty(`${plural(failed, "job")} failed in this period`, "They have since been pruned or erased.")
    : empty("No failed jobs in this period");

function headline({ total, queues }) {
  const ended = endedIn(total);
  const share = ended
    ? `${Number(((100 * total.failed) / ended).toPrecision(2))}% of those that ended`
    : NONE;
  const unpriced = total.unpriced_calls > 0 && `leaves out ${plural(total.unpriced_calls, "unpriced call")}`;
  const others = ["stalled", "queued", "waiting"].filter((name) => name !== "stalled" || sum(queues, name));
  return figures(
    ["Succeeded", count(total.succeeded), `of ${plural(ended, "job")} that ended`],
    ["Failed", count(total.failed), share],
    ["Median latency", duration(total.p50_seconds), `p95 ${duration(total.p95_seconds)}`],
    [
      "Spend",
      unpriced && !total.cost_usd ? NONE : dollars(total.cost_usd),
      unpriced || `${compact(total.input_tokens + total.output_tokens)} tokens`,
    ],
    [
      "Running now",
      count(sum(queues, "running")),
      others.map((name) => `${count(sum(queues, name))} ${name}`).join(", "),
    ],
  );
}

function charts({ intervals, interval_seconds }) {
  const series = (label, tone, name) => ({ label, tone, value: (interval) => interval[name] });
  const per = `per ${{ 60: "minute", 3600: "hour" }[interval_seconds] ?? duration(interval_seconds)}`;
  const failed = series("Failed", "bad", "failed");
  const ended = [
    series("Succeeded", "active", "succeeded"),
    failed,
    series("Cancelled", "idle", "cancelled"),
  ];
  const latency = [series("p95", "faint", "p95_seconds"), series("Median", "active", "p50_seconds")];
  return [
    chart(`Jobs ${per}`, intervals, ended, { format: compact }),
    chart(`Failures ${per}`, intervals, [failed], { format: compact }),
    chart("Latency", intervals, latency, { format: duration, overlaid: true, least: 0.1 }),
    chart(`Spend ${per}`, intervals, [series("Spend", "good", "cost_usd")], {
      format: dollars,
      least: 0.001,
    }),
  ];
}

function queueCard(busyQueues, workers) {
  const serving = (name) => alive(workers).filter((worker) => worker.queues.includes(name)).length;
  const names = new Set([
    ...busyQueues.map((queue) => queue.name),
    ...alive(workers).flatMap((one) => one.queues),
  ]);
  const idle = { backlog: 0, queued: 0, running: 0, waiting: 0 };
  const queues = [...names]
    .sort()
    .map((name) => busyQueues.find((one) => one.name === name) ?? { name, ...idle });
  const columns = [
    ["Queue", (queue) => queue.name, "fill"],
    ["Backlog", (queue) => count(queue.backlog), "number"],
    ["Oldest", (queue) => duration(queue.oldest_seconds), "number"],
    ["Queued", (queue) => count(queue.queued), "number wide"],
    ["Running", (queue) => count(queue.running), "number wide"],
    ["Waiting", (queue) => count(queue.waiting), "number wide"],
    ["Workers", (queue) => serving(queue.name) || h("span.badge.bad", "none"), "number"],
  ];
  return card(
    "Queues",
    queues.length ? table(columns, queues, (queue) => queue.name) : empty("No queue is in use"),
  );
}

function workerCard(workers) {
  const slots = (worker) => `${count(worker.running)} of ${count(worker.concurrency)}`;
  const columns = [
    [
      "Worker",
      (worker) => h("span", { title: `${worker.id}: ${worker.queues.join(", ")}` }, worker.id),
      "fill",
    ],
    ["Status", (worker) => badge(worker.status)],
    ["Load", (worker) => meter(slots(worker), worker.concurrency, [worker.running, "active"]), "wide"],
    [
      "Jobs",
      (worker) => (worker.status === "silent" ? ["seen ", when(worker.seen_at)] : slots(worker)),
      "number",
    ],
    ["Started", (worker) => when(worker.started_at), "number wide"],
  ];
  const aliveFirst = [...new Set([...alive(workers), ...workers])];
  return card("Workers", workers.length ? table(columns, aliveFirst) : empty("No workers"));
}
