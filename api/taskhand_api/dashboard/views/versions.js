// An agent's versions with their figures, and the split of its traffic.

import { change, get, list, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, count, dollars, duration } from "../lib/format.js";
import { ask, button, field, numberInput, numbers } from "../lib/forms.js";
import { link } from "../lib/links.js";
import { card, notice, table, when } from "../lib/parts.js";
import { needing } from "../lib/rights.js";

const NEWEST_SHOWN = 10;

export async function loadVersions(name) {
  const [all, { traffic }] = await Promise.all([
    list(path`agents/${name}/versions`),
    get(path`agents/${name}/traffic`),
  ]);
  const shown = all.filter(({ share }, index) => share || index < NEWEST_SHOWN);
  return { shown, older: all.length - shown.length, traffic };
}

const percent = (share) => `${Number(share.toFixed(1))}%`;

export function versionsCard(page, name, { shown, older, traffic }) {
  const route = path`agents/${name}/traffic`;
  const shareField = ({ version, share, first_seen_at }) =>
    field([h("span.mono", version), ", first seen ", when(first_seen_at)], numberInput(version, { max: 100, value: share }));
  const split = () =>
    ask(
      "Split the traffic",
      "Set the split",
      (values) => change("PUT", route, numbers(values)).then(page.refresh),
      h("p", "Percentages of new jobs, which add up to 100. A conversation stays on its side."),
      shown.filter(({ runnable, share }) => runnable || share).map(shareField),
    );
  const clear = () =>
    ask(
      "Clear the split?",
      "Clear the split",
      () => change("DELETE", route).then(page.refresh),
      h("p", "The newest version that live workers carry will take all new jobs."),
    );
  const columns = [
    ["Version", ({ version }) => link(h("span.mono", version), "jobs", { agent: `${name}@${version}` })],
    ["First seen", ({ first_seen_at }) => when(first_seen_at), "wide"],
    [h("span.unseen", "Remark"), ({ runnable }) => !runnable && h("span.muted", "No worker can run it"), "fill wide"],
    ["Share", ({ share }) => (share ? h("b", percent(share)) : NONE), "number"],
    ["Jobs", ({ jobs }) => count(jobs), "number"],
    ["Failed", ({ jobs, failures }) => (jobs ? percent((100 * failures) / jobs) : NONE), "number"],
    ["Cost", ({ cost_usd }) => dollars(cost_usd), "number wide"],
    ["Cost a job", ({ mean_cost_usd }) => dollars(mean_cost_usd), "number"],
    ["Time a job", ({ mean_seconds }) => duration(mean_seconds), "number wide"],
  ];
  const controls = [traffic && button("Clear", clear), button("Split traffic", split)];
  const stuck = traffic && shown.find(({ share, runnable }) => share && !runnable);
  const rule = traffic
    ? "Traffic is set, so a new worker changes nothing by itself."
    : "The newest version that live workers carry takes all.";
  const body = [
    table(columns, shown, ({ version }) => version),
    h("p.muted.padded", rule, older > 0 && ` ${count(older)} older ones are not shown.`),
  ];
  return [
    stuck && notice("bad", `No worker can run ${stuck.version}`, "Start one with its code, or change the split."),
    card("Versions", body, needing("admin", controls)),
  ];
}
