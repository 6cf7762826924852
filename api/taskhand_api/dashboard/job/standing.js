// In plain words: why a job is not moving, or why it failed.

import { me } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { isStalled, plural } from "../lib/format.js";
import { agentLink, link, otherTenant } from "../lib/links.js";
import { notice, when } from "../lib/parts.js";

const WAITS = {
  worker: "Waiting for a worker",
  approval: "Waiting for approval",
  question: "Waiting for an answer",
  signal: "Waiting for a signal",
  sleep: "Sleeping",
  children: "Waiting for its sub-agents",
  turn: "Waiting for the turn before it",
  rate_limit: "Waiting for the model's rate limit",
  retry: "Waiting to try again",
  run_at: "Queued until its scheduled time",
  budget: "Waiting for room in its budget",
  batch_paused: "Waiting for its batch to be resumed",
  agent_stopped: "Waiting for its agent to be started",
  agent_error: "Its agent could not start",
  code: "Waiting for a worker that has its code",
  sandbox: "Waiting for a free interpreter",
  process: "Waiting for a process for its tool",
};

export const waitTitle = (waitingOn) => WAITS[waitingOn] ?? `Waiting on ${waitingOn}`;

export function standing({ job, agent, approvals, questions, events }) {
  if (job.status === "failed")
    return notice("bad", ["Failed: ", h("code", job.error.code)], job.error.message);
  if (job.status === "cancelled") return notice("idle", "Cancelled", job.error?.message);
  if (isStalled(job)) return notice("bad", "Stalled", job.waiting_reason, advice(job, agent, events));
  if (!job.waiting_on || (job.waiting_on === "approval" && approvals.length)) return null;
  if (job.waiting_on === "question" && questions.length) return null;
  return notice("warn", waitTitle(job.waiting_on), job.waiting_reason, advice(job, agent, events));
}

function advice(job, agent, events) {
  switch (job.waiting_on) {
    case "worker":
      if (me.tenant) return null; // it can neither see workers nor start one
      if (agent?.workers)
        return `${plural(agent.workers, "worker")} can run it. Its agent has ${agent.running} running and ${agent.queued} in the backlog.`;
      return [
        `No live worker has "${job.agent}" and takes the queue "${job.queue}". Start one: `,
        h("code", `taskhand worker --queues ${job.queue}`),
      ];
    case "retry":
    case "rate_limit": {
      // The reason counts its seconds from when it was written.
      const since = events.findLast((event) => event.type === "job.waiting");
      return since && ["That was ", when(since.created_at), "."];
    }
    case "turn":
      return link("See the conversation's jobs", "jobs", {
        tenant: otherTenant(job),
        conversation_id: job.conversation_id,
      });
    case "agent_stopped":
    case "agent_error":
      return agentLink(job.agent, "See the agent");
    default:
      return null;
  }
}
