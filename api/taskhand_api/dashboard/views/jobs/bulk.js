// Choosing many jobs, retrying or cancelling them, and saying what became of each.

import { path, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, isOpen, plural, shortId } from "../../lib/format.js";
import { ask, button, dialog } from "../../lib/forms.js";
import { jobLink } from "../../lib/links.js";
import { table } from "../../lib/parts.js";
import { needing } from "../../lib/rights.js";

const MAX_CHOSEN = 1000;
const AT_ONCE = 4;

const hasEnded = (job) => `It had already ${job.status === "cancelled" ? "been " : ""}${job.status}.`;

// `obstacle` is why a job is not asked for, and `miss` why the API's answer is not what was asked.
const ACTIONS = [
  {
    verb: "Retry",
    past: "Retried",
    effect: "Each continues from its last good step.",
    obstacle(job) {
      if (job.status !== "failed") return `Only a failed job can be retried; this one is ${job.status}.`;
      return job.parent_id && "A sub-agent is retried through its parent.";
    },
    miss: () => null,
  },
  {
    verb: "Cancel",
    past: "Cancelled",
    effect: "Their sub-agents stop too. What their tools have done stays done.",
    obstacle: (job) => !isOpen(job) && hasEnded(job),
    miss: (job) => job.status !== "cancelled" && hasEnded(job),
  },
];

export class Selection {
  #chosen = new Map();
  #page;
  #readMatching;

  constructor(page, readMatching) {
    this.#page = page;
    this.#readMatching = readMatching;
  }

  get size() {
    return this.#chosen.size;
  }

  /** The table's column of boxes. The one in its head, when cleared, also lets go of other pages' jobs. */
  column(shown) {
    const box = (label, some, onClear) =>
      h("input", {
        type: "checkbox",
        "aria-label": label,
        checked: some.every((job) => this.#chosen.has(job.id)),
        onchange: (event) => (event.currentTarget.checked ? this.#choose(some) : (onClear(), this.#page.draw())),
      });
    return [
      box("Select all on this page", shown, () => this.#chosen.clear()),
      (job) => box(`Select ${shortId(job.id)}`, [job], () => this.#chosen.delete(job.id)),
    ];
  }

  bar({ data: shown, next_cursor }) {
    const all = [...this.#chosen.values()];
    const unseen = all.length - shown.filter((job) => this.#chosen.has(job.id)).length;
    const done = () => (this.#chosen.clear(), this.#page.refresh());
    const chooseAll = async () => {
      const matching = await this.#readMatching(MAX_CHOSEN);
      if (this.size) this.#choose(matching); // unless it was cleared meanwhile
    };
    const offer = (action) => {
      const able = all.filter((job) => !action.obstacle(job)).length;
      const label = able ? `${action.verb} ${count(able)}` : action.verb;
      return button(label, () => confirm(action, all, able, done), { disabled: !able });
    };
    const elsewhere = unseen > 0 && `, ${count(unseen)} of them on other pages`;
    return h(
      "header.bulk",
      h("span.muted", all.length ? [`${count(all.length)} selected`, elsewhere] : "Newest first"),
      next_cursor &&
        !unseen &&
        all.length === shown.length &&
        button(`Select all that match, up to ${count(MAX_CHOSEN)}`, chooseAll, { class: "link" }),
      unseen > 0 && button("Clear the selection", done, { class: "link" }),
      h(".actions", needing("submit", ACTIONS.map(offer))),
    );
  }

  #choose(jobs) {
    for (const job of jobs) this.#chosen.set(job.id, job);
    this.#page.draw();
  }
}

function confirm(action, jobs, able, onDone) {
  async function run() {
    const left = [...jobs];
    const refusals = new Map();
    async function work() {
      for (let job; (job = left.shift()); ) refusals.set(job.id, await attempt(action, job));
    }
    await Promise.all(Array.from({ length: AT_ONCE }, work));
    onDone();
    report(action, jobs, refusals);
  }
  ask(`${action.verb} ${plural(able, "job")}?`, `${action.verb} jobs`, run, h("p", action.effect));
}

/** Why it was not done, if it was not. */
const attempt = ({ verb, obstacle, miss }, job) =>
  obstacle(job) || post(path`jobs/${job.id}/${verb.toLowerCase()}`).then(miss, (error) => error.message);

function report({ past }, jobs, refusals) {
  const { refused = [], done = [] } = Object.groupBy(jobs, (job) => (refusals.get(job.id) ? "refused" : "done"));
  const outcome = (job) =>
    refusals.get(job.id) ? h("span.error", `Not ${past.toLowerCase()}. ${refusals.get(job.id)}`) : past;
  const columns = [
    ["Job", (job) => jobLink(job.id)],
    ["Agent", (job) => job.agent, "wide"],
    ["Outcome", outcome, "fill"],
  ];
  const title = `${past} ${count(done.length)} of ${plural(jobs.length, "job")}`;
  dialog(title, h(".outcomes", table(columns, [...refused, ...done])));
}
