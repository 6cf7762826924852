// Numbers, times and values as short text.

export const NONE = "–";

export const isOpen = (job) => !job.finished_at;
export const isStalled = (job) => job.status === "running" && job.waiting_on === "worker";
export const jobStatus = (job) => (isStalled(job) ? "stalled" : job.status);
export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const compact = (number) =>
  number.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
export const percent = (share) => (share == null ? NONE : `${(100 * share).toFixed(1)}%`);
export const shortId = (id) => id.slice(-8); // an id begins with its time, so its end tells it apart
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

export function dollars(amount) {
  if (amount == null) return NONE;
  const digits = amount && amount < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return amount.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

/** A figure, if there is one to show. */
export const unconfirmed = ({ unconfirmed_usd }) =>
  unconfirmed_usd > 0 && ["Unconfirmed", dollars(unconfirmed_usd), "at most, for lost or cancelled calls"];

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 0.9995) return `${Math.round(Math.max(0, seconds) * 1000)} ms`;
  const [size, unit] = [
    [172800, "d"],
    [5400, "h"],
    [90, "min"],
    [0, "s"],
  ].find(([from]) => seconds >= from);
  const amount = seconds / { d: 86400, h: 3600, min: 60, s: 1 }[unit];
  return `${Number(amount.toFixed(size && amount >= 10 ? 0 : 1))} ${unit}`;
}

export const secondsBetween = (from, to) => ((to ? new Date(to) : Date.now()) - new Date(from)) / 1000;

/** To its end, or so far. */
export const took = (from, to) => duration(from && secondsBetween(from, to));

/** Of a job, or of one of its steps. One that was retried counts from then, not the hours that it lay failed. */
export function timeOf(work, { retried_at } = work) {
  const { started_at, finished_at } = work;
  const wasRetried =
    retried_at && secondsBetween(started_at, retried_at) > 0 && secondsBetween(retried_at, finished_at) >= 0;
  return took(started_at && (wasRetried ? retried_at : started_at), finished_at);
}

export function ago(time) {
  const seconds = secondsBetween(time);
  return seconds < 5 ? "just now" : `${duration(Math.round(seconds)).replace(/\.\d/, "")} ago`;
}

export const dateTime = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export const inAndOut = (usage) => `${compact(usage.input_tokens)} in, ${compact(usage.output_tokens)} out`;
export const tokens = (usage) => (usage?.input_tokens ? inAndOut(usage) : NONE);

/** Characters that hide or reorder text are spelled out, so that what is approved is what was seen. */
export function json(value, indent = 2) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const spell = (character) => character.replace(/./gs, escape); // each half of a surrogate pair
  return JSON.stringify(value ?? null, null, indent).replace(/(?![\u200c\u200d])\p{Cf}/gu, spell);
}

export const asText = (value) => (typeof value === "string" ? value : json(value));

/** The start of a value, for one line of a table. */
export function gist(value) {
  if (value == null) return "";
  const members = typeof value === "object" ? Object.values(value) : [value];
  const text = members.length === 1 && typeof members[0] === "string" ? members[0] : json(value, 0);
  return shorten(text, 200);
}
