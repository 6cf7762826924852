// A conversation's turns, each with all that it did. Only the one whose turn it is has a stream.

import { fullPage } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dollars, isOpen } from "../lib/format.js";
import { button } from "../lib/forms.js";
import { jobLink } from "../lib/links.js";
import { prose } from "../lib/values.js";
import { standing, waitTitle } from "../job/standing.js";
import { entry } from "../job/step.js";
import { transcript } from "../job/transcript.js";
import { JobWatch } from "../job/watch.js";

const TURNS_AT_A_TIME = 20;

const isInLine = (job) => job.waiting_on === "turn";

export class Turns {
  /** Oldest first. */
  jobs = [];
  #page;
  #limit = TURNS_AT_A_TIME;
  #hasEarlier = false;
  #watches = new Map();
  #followed;
  #isStopped = false;

  constructor(page, conversation) {
    this.#page = page;
    this.conversation = conversation;
  }

  stop() {
    this.#followed?.stop();
    this.#isStopped = true;
  }

  async load() {
    // Those in line come on top, so that they never push out the turn that they wait for.
    const limit = this.#limit + this.jobs.filter(isInLine).length;
    const listed = await fullPage("jobs", { conversation_id: this.conversation, turns: "all", limit });
    const jobs = listed.data.reverse();
    const begun = jobs.filter((job) => !isInLine(job));
    const current = begun.find(isOpen) ?? begun.at(-1);
    if (current && current.id !== this.#followed?.id && !this.#isStopped) {
      this.#followed?.stop();
      this.#followed = new JobWatch(this.#page, current.id);
    }
    const watches = await Promise.all(begun.map((job) => this.#watch(job)));
    this.#watches = new Map(watches.map((watch) => [watch.id, watch]));
    [this.jobs, this.#hasEarlier] = [jobs, Boolean(listed.next_cursor)];
  }

  #watch(job) {
    if (job.id === this.#followed?.id) return this.#followed.load();
    const known = this.#watches.get(job.id);
    if (known) return job.finished_at && job.finished_at === known.job.finished_at ? known : known.load();
    const watch = new JobWatch(this.#page, job.id);
    watch.stop(); // a browser allows a server only six connections
    return watch.load();
  }

  view() {
    const more = () => {
      this.#limit += TURNS_AT_A_TIME;
      this.#page.refresh();
    };
    return h(
      ".transcript",
      this.#hasEarlier && button("Show earlier turns", more, { class: "quiet" }),
      this.jobs.map((job) => h(".turn", { "data-key": job.id }, this.#turn(job))),
    );
  }

  #turn(job) {
    const watch = this.#watches.get(job.id);
    if (!watch) {
      const line = h("small.muted", waitTitle(job.waiting_on), " as job ", jobLink(job.id));
      return entry("input", "input", null, prose(job.input), line);
    }
    return [
      transcript(watch),
      standing(watch),
      watch.inbox.cards(this.#page.refresh), // after its end too, or the next turn's would take their place
      entry("job", "", null, jobLine(watch.job)),
    ];
  }
}

function jobLine({ id, status, usage }) {
  const cost = usage.cost_usd != null && `, ${dollars(usage.cost_usd)}`;
  return h("small.muted", "Job ", jobLink(id), ` ${status}`, cost);
}
