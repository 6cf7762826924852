// Evals: the list, and one's report. Its batch has the progress and the controls.

import { get, path } from "../lib/api.js";
import { each, h } from "../lib/dom.js";
import { NONE, count, dollars, duration, percent, plural } from "../lib/format.js";
import { agentLink, crumb, jobLink, link } from "../lib/links.js";
import { card, empty, heading, table, withCode } from "../lib/parts.js";
import { scatter } from "../lib/scatter.js";
import { controls, downloads } from "../batch/controls.js";
import { COLUMNS, hindrance, nameOf, progress, rowsDone, spent, statusBadge } from "../batch/progress.js";
import { Rows, rowTable } from "../batch/rows.js";

const TONES = ["active", "agent", "good", "warn", "idle"];

const letter = (index) => String.fromCharCode(65 + index);
const tone = (index) => TONES[index % TONES.length];
const mark = (index) => h("b.mark", { class: tone(index) }, letter(index));

export function evals(page) {
  const nothing = empty("No evals yet", withCode("Start one with `taskhand eval AGENT FILE --expect COLUMN`."));
  page.showList("evals", (found) => [
    heading("Evals"),
    h(".card", found.length ? table(COLUMNS, found) : nothing),
  ]);
}

export function evaluation(page, id) {
  let report;
  const skipped = new Rows(page, ["skipped"]);
  const standing = (batch) => JSON.stringify([batch.status, batch.counts]);
  // A report reads every row, so it is asked for only when some have changed.
  async function load() {
    const batch = report && (await get(path`batches/${id}`));
    const isCurrent = batch && standing(batch) === standing(report.batch);
    report = isCurrent ? { ...report, batch } : await get(path`evals/${id}`);
    await skipped.load(report.batch);
    return report;
  }
  page.show(load, (found) => [view(page, found), skipped.view(found.batch)]);
}

function view(page, report) {
  const { batch } = report;
  const name = (page.title = nameOf(batch));
  const budget = batch.budget_usd ? ` of a budget of ${dollars(batch.budget_usd)}` : "";
  const done = `${count(rowsDone(batch))} of ${plural(batch.total, "run")} done; spent ${spent(batch)}${budget}`;
  return [
    heading([crumb("Evals", "evals"), name, statusBadge(batch)], controls(page, batch)),
    hindrance(batch),
    batch.status !== "finished" && card("Progress", h(".stack.padded", progress(batch), h("p.muted", done))),
    h(".grid", plot(report), summary(report)),
    card("Variants", variants(report), link("See its jobs", "jobs", { batch_id: batch.id })),
    confusions(report),
    disagreements(report),
    failures(report),
  ];
}

function plot(report) {
  const isPriced = report.variants.every(({ cost_usd }) => cost_usd !== null);
  const points = report.variants
    .map((one, index) => ({
      mark: letter(index),
      tone: tone(index),
      label: one.label,
      amount: (isPriced ? one.cost_usd : one.median_seconds) ?? 0,
      share: one.score,
      interval: one.interval,
    }))
    .filter(({ share }) => share !== null);
  const [format, axis] = isPriced ? [dollars, "cost"] : [duration, "median time, as a model has no price"];
  const body = points.length ? scatter(points, format, axis) : empty("No scores yet");
  return card(`Score against ${isPriced ? "cost" : "time"}`, body, h("span.muted", "with 95% intervals"));
}

function summary({ summary, judge, judge_cost_usd, batch }) {
  const cost = judge_cost_usd === null ? "an unknown amount" : dollars(judge_cost_usd);
  const sentences = [...summary, judge && `The judge cost ${cost}, apart from the variants' costs.`];
  const results = h(".actions", h("span.muted", "Every answer, with its score:"), downloads(batch));
  return card("Summary", h(".stack.padded", each("p", sentences), results));
}

function variants(report) {
  const columns = [
    ["Variant", (one) => [mark(report.variants.indexOf(one)), agentLink(one.agent, one.label)], "name"],
    ["Version", (one) => h("code", one.agent_version), "wide terse"],
    [report.judge ? "Model-judged score" : "Score", (one) => percent(one.score), "number"],
    ["95% interval", (one) => one.interval?.map(percent).join(" to ") ?? NONE, "number"],
    ["Failed", (one) => count(one.failed), "number"],
    ["Cost", (one) => dollars(one.cost_usd), "number"],
    ["Median time", (one) => duration(one.median_seconds), "number"],
  ];
  return rowTable("Each variant's figures", columns, report.variants);
}

const named = (report, index) => [mark(index), report.variants[index].label];
const brief = (report, index) => [mark(index), h("span.wide", report.variants[index].label)];
const problem = ({ error }) => error && `${error.code}: ${error.message}`;

function confusions(report) {
  const all = report.variants.flatMap((one, variant) => one.confusions.map((found) => ({ ...found, variant })));
  const columns = [
    ["Variant", (one) => brief(report, one.variant), "terse"],
    ["Expected", (one) => one.expected],
    ["Output", (one) => one.output],
    ["Rows", (one) => count(one.count), "number"],
    ["Jobs", (one) => h(".actions.in-row", one.job_ids.map(jobLink)), "number"],
  ];
  return all.length > 0 && card("Commonest confusions", rowTable("Confusions", columns, all));
}

function disagreements(report) {
  const answer = (one, best) =>
    h(
      ".answer",
      h(
        ".actions",
        h("span", named(report, one.variant)),
        h("span.badge", { class: one.score === best ? "good" : "bad" }, percent(one.score)),
        jobLink(one.job_id),
      ),
      h("p", problem(one) ?? one.output),
      one.reason && h("p.muted", one.reason),
    );
  function row({ row, input, expected, answers }) {
    const best = Math.max(...answers.map(({ score }) => score));
    return h(
      ".disagreement",
      { "data-key": row },
      h("p", h("span.muted", `Row ${row} `), input),
      expected !== null && h("p", h("span.muted", "Expected "), expected),
      h(".answers", answers.map((one) => answer(one, best))),
    );
  }
  const shown = h("span.muted", `${count(report.disagreements.length)} of ${count(report.disagreeing_rows)}`);
  return report.disagreeing_rows > 0 && card("Rows where the variants disagree", report.disagreements.map(row), shown);
}

function failures(report) {
  const columns = [
    ["Variant", (one) => brief(report, one.variant), "terse"],
    ["Row", (one) => one.row, "number"],
    ["Error", problem, "long"],
    ["Job", (one) => jobLink(one.job_id), "terse"],
  ];
  return report.failures.length > 0 && card("First failures", rowTable("Failures", columns, report.failures, (one) => one.job_id));
}
