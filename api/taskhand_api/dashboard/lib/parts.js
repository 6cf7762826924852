// The small pieces that every view is made of.

import { each, h } from "./dom.js";
import { ago, dateTime } from "./format.js";

const TONES = {
  good: ["succeeded", "finished", "alive", "idle", "approved", "answered", "active"],
  active: ["running", "started", "busy", "preparing"],
  warn: ["waiting", "paused", "pending", "draining", "unknown", "stopped", "delayed", "overdue"],
  bad: ["failed", "failing", "error", "silent", "stalled", "offline", "rejected"],
};

export const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status));

export const badge = (status) => h("span.badge", { class: toneOf(status) }, status);

export const when = (time, text = ago(time)) => h("time", { datetime: time, title: dateTime(time) }, text);

/** The API's own words, which mark code with backticks. Not for text from users, models or tools. */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const heading = (title, ...actions) => h(".heading", h("h1", title), h(".actions", actions));

export function card(title, body, ...actions) {
  const header = h("header", h("h2", title), h(".actions", actions));
  return h("section.card", { "aria-label": title, "data-key": title }, header, body);
}

export const empty = (title, ...advice) => h(".empty", h("strong", title), each("p", advice));

export function notice(tone, title, ...body) {
  const attributes = { class: tone, role: tone === "bad" ? "alert" : "status", "data-key": tone };
  return h(".notice", attributes, h("strong", title), each("p", body));
}

/** `now`, in exactly the room that `former` took, so that nothing below it moves. */
export const inPlaceOf = (former, now) => h(".in-place", h(".former", former), h(".now", now));

/** A row of headline figures: [label, value, remark]. */
export function figures(...entries) {
  const figure = ([label, value, remark]) => h("div", h("dt", label), h("dd", value), h("dd.remark", remark));
  return h("dl.figures", entries.filter(Boolean).map(figure));
}

/** Labelled values; one that is empty is left out. */
export function facts(entries) {
  const isGiven = ([, value]) => value != null && value !== false && value !== "";
  const fact = ([label, value]) => [h("dt", label), h("dd", value)];
  return h("dl.facts", entries.filter(isGiven).map(fact));
}

/** Each column is [title, cell(item), classes]: `number`, `fill` for the spare width, `wide` to drop on a phone. */
export function table(columns, items, keyOf = (item) => item.id) {
  const titles = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const cells = (item) => columns.map(([, cell, kind]) => h("td", { class: kind }, cell(item)));
  const rows = items.map((item) => h("tr", { "data-key": keyOf(item) }, cells(item)));
  return h(".scroll", h("table", h("thead", h("tr", titles)), h("tbody", rows)));
}

/** A bar of [amount, tone] parts. */
export function meter(label, total, ...parts) {
  const part = ([amount, tone]) =>
    h("span", { class: tone, style: { width: `${(100 * amount) / (total || 1)}%` } });
  return h(".meter", { role: "img", "aria-label": label }, parts.map(part));
}

/** Links that choose one of [value, label]. */
export function tabs(label, options, current, hrefOf) {
  const tab = ([value, text]) =>
    h("a", { href: hrefOf(value), "aria-current": value === current && "true" }, text);
  return h("nav.tabs", { "aria-label": label }, options.map(tab));
}

let toastTimer;

export function toast(...message) {
  const element = document.getElementById("toast");
  element.replaceChildren(...message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 8000);
}
