// Everything known about one job, kept up to date from its event stream.

import { follow, get, list, path } from "../lib/api.js";
import { describeFiles } from "../lib/files.js";
import { isOpen } from "../lib/format.js";
import { Inbox } from "./inbox.js";

export const MAX_STEPS = 1000;
const MAX_DESCENDANTS = 2000;

/** A call of `agent_call` says the same as the agent's step inside it, so only that one is kept. */
function withoutDelegations(steps) {
  const children = steps.filter((step) => step.kind === "agent");
  const byCaller = new Map(children.map((step) => [step.key.replace(/\/[^/]*$/, ""), step]));
  const isEcho = ({ key, name, error }) => {
    const inner = byCaller.get(key);
    return name === "agent_call" && inner && (!error || inner.error);
  };
  return steps.filter((step) => !isEcho(step));
}

/** Give each step the one that it ran inside, as `outer`: a key extends that of its outer step. */
function nested(steps) {
  const earlier = new Map();
  for (const step of steps) {
    const prefixes = [...step.key.matchAll("/")].map((slash) => step.key.slice(0, slash.index));
    step.outer = earlier.get(prefixes.findLast((prefix) => earlier.has(prefix)));
    earlier.set(step.key, step);
  }
  return steps;
}

/**
 * By step, each time that the model was called, as { from, to }: a step's own times span all its tries, and
 * the waits between them. A try lasts at most until the job next changes its status.
 */
export function modelTries(events) {
  const tries = new Map();
  let underWay = [];
  for (const { type, data, created_at } of events) {
    if (type === "step.started" && data.kind === "model") {
      const latest = { from: created_at };
      const earlier = tries.get(data.step) ?? [];
      if (earlier.length) earlier.at(-1).to ??= created_at;
      tries.set(data.step, [...earlier, latest]);
      underWay.push(latest);
    } else if (type.startsWith("job.")) {
      for (const one of underWay) one.to ??= created_at;
      underWay = [];
    }
  }
  return tries;
}

/** Each failure that was retried, as { id, attempt, error, from, to }: the job lay failed between those times. */
export function pastFailures(events) {
  const failures = [];
  let ending;
  for (const event of events) {
    if (["job.failed", "job.cancelled"].includes(event.type)) ending = event;
    if (ending && event.type === "job.queued" && event.data.attempt) {
      const { id, data, created_at: from } = ending;
      failures.push({ id, attempt: event.data.attempt - 1, error: data.error, from, to: event.created_at });
    }
  }
  return failures;
}

export class JobWatch {
  /** The stored events, other than those of steps that ended. */
  events = [];
  /** By step, what the model has said so far. */
  liveText = new Map();
  inbox = new Inbox();
  #page;
  #isFollowing = false;
  #lastEventId = 0;
  #stepsReadAt;
  #left = new AbortController();

  constructor(page, id) {
    this.#page = page;
    this.id = id;
  }

  stop() {
    this.#left.abort();
  }

  async load() {
    const job = await get(path`jobs/${this.id}`);
    if (!this.#isFollowing) this.#follow();
    this.files ??= await describeFiles(job.files);
    if (!this.job || isOpen(job) || job.finished_at !== this.job.finished_at) {
      // Steps may be large, and change only with an event. The job itself is the witness if the stream is down.
      const version = JSON.stringify([
        this.#lastEventId,
        job.status,
        job.finished_at,
        job.waiting_on,
        job.usage,
        job.unread_messages.length,
      ]);
      const steps = version === this.#stepsReadAt ? this.steps : await this.#readSteps();
      const hasChildren = steps.some((step) => step.kind === "agent");
      const { tenant, conversation_id, created_at } = job;
      // Descendants share their root's conversation, so one list holds the whole tree.
      const later = { tenant, conversation_id, created_after: created_at, created_before: job.finished_at };
      const [relatives, approvals, questions, agent] = await Promise.all([
        hasChildren ? list("jobs", later, MAX_DESCENDANTS) : [],
        isOpen(job) ? list("approvals", { tenant, conversation_id }, 100) : [],
        isOpen(job) && job.question ? list("questions", { job_id: job.id }, 100) : [],
        job.waiting_on === "worker" && get(path`agents/${job.agent}`).catch(() => null),
      ]);
      const children = Map.groupBy(relatives.reverse(), (one) => one.parent_id);
      const tree = (id) => [id, ...(children.get(id) ?? []).flatMap((child) => tree(child.id))];
      const ids = new Set(tree(job.id));
      const own = approvals.filter((one) => ids.has(one.job_id));
      await this.inbox.update([...own, ...questions]);
      Object.assign(this, { job, steps, children, agent, questions, approvals: own });
      this.#stepsReadAt = version;
    }
    return this;
  }

  async #readSteps() {
    const steps = await list(path`jobs/${this.id}/steps`, {}, MAX_STEPS);
    this.hasMoreSteps = steps.length === MAX_STEPS;
    return nested(withoutDelegations(steps));
  }

  #follow() {
    this.#isFollowing = true;
    const signal = AbortSignal.any([this.#page.signal, this.#left.signal]);
    follow(path`jobs/${this.id}/events`, signal, (event) => {
      const { step, offset, text } = event.data;
      if (event.type === "text.reset") this.liveText.delete(step);
      // A new connection begins again at 0, and from there leaves no gap.
      if (event.type === "text.delta")
        this.liveText.set(step, (offset ? this.liveText.get(step) : "") + text);
      if (event.id) {
        this.#lastEventId = event.id;
        if (event.type !== "step.finished") this.events.push(event);
        if (!this.job?.finished_at || event.created_at > this.job.finished_at) this.#page.refresh();
      }
      this.#page.draw();
    });
  }
}
