// One job, live: what it said and did, what it cost, and what can be done about it.

import { me, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import {
  count,
  dateTime,
  dollars,
  gist,
  inAndOut,
  isOpen,
  isStalled,
  jobStatus,
  plural,
  shortId,
  timeOf,
  took,
  unconfirmed,
} from "../lib/format.js";
import { ask, button, composer, field, numberInput, numbers } from "../lib/forms.js";
import { agentLink, crumb, jobLink, link, otherTenant, scheduleLink } from "../lib/links.js";
import { href, repeat } from "../lib/page.js";
import { badge, card, facts, figures, heading, notice, toast, toneOf } from "../lib/parts.js";
import { needing } from "../lib/rights.js";
import { code, prose } from "../lib/values.js";
import { standing } from "../job/standing.js";
import { timeline } from "../job/timeline.js";
import { transcript } from "../job/transcript.js";
import { isWorkflow, signalButton } from "../job/waits.js";
import { JobWatch } from "../job/watch.js";

const STEP_NOUNS = {
  model: "model call",
  tool: "tool call",
  agent: "sub-agent",
  approval: "approval",
  question: "question",
  signal: "signal",
  sleep: "sleep",
  state: "state error",
  workflow: "error",
};
const LONG_JOB_STEPS = 10; // its transcript ends far down the page

export default function job(page, id) {
  const watch = new JobWatch(page, id);
  page.show(
    () => watch.load(),
    () => view(page, watch),
  );
  repeat(() => watch.job && isOpen(watch.job) && page.draw(), page.signal, 500); // its clocks move
}

function view(page, watch) {
  const { job, children } = watch;
  page.title = `${job.agent} ${shortId(job.id)}`;
  const steer = async (content) => {
    await post(path`jobs/${job.id}/messages`, { content });
    toast("Sent. The model sees it at its next step.");
    page.refresh();
  };
  return [
    heading(
      [crumb("Jobs", "jobs"), job.agent, h("span.mono.muted", shortId(job.id)), badge(jobStatus(job))],
      needing(
        "submit",
        job.status === "failed" &&
          !job.parent_id &&
          button("Retry", () => retry(page, job), { class: "primary" }),
        isOpen(job) && signalButton(watch, page.refresh),
        isOpen(job) && button("Cancel", () => cancel(page, job)),
      ),
    ),
    watch.inbox.cards(page.refresh), // above all that comes and goes
    standing(watch),
    job.warnings.length > 0 &&
      notice("idle", "The model did not see everything", ...job.warnings.map((one) => one.message)),
    job.forked_from && origin(job),
    headline(watch),
    job.status === "succeeded" &&
      watch.steps.length > LONG_JOB_STEPS &&
      card("Output", h(".padded", prose(job.output))),
    card("Timeline", timeline(watch)),
    h(
      ".split",
      card("Transcript", [
        h(".transcript", transcript(watch)),
        isOpen(job) &&
          !isWorkflow(watch) &&
          !watch.questions.length &&
          needing("submit", composer("Steer the job", "Steer the job: the model sees this at its next step", steer)),
      ]),
      h(
        ".stack",
        children.has(job.id) && card("Sub-agents", h(".tree", tree(children, job.id))),
        card("Details", details(job)),
        metadata("Metadata", job.metadata),
        metadata("Metadata from the client", job.client_metadata),
      ),
    ),
  ];
}

const metadata = (title, given) => Object.keys(given).length > 0 && card(title, h(".padded", code(given)));

function origin({ forked_from }) {
  const text = ["It reuses the earlier steps of job ", jobLink(forked_from), ", which is untouched."];
  return notice("active", "A fork", text);
}

function headline({ job, steps, children }) {
  const { usage, started_at } = job;
  const calls = [...Map.groupBy(steps, (step) => step.kind)].map(([kind, some]) =>
    plural(some.length, STEP_NOUNS[kind] ?? `${kind} step`),
  );
  const queued = took(job.created_at, started_at ?? job.finished_at);
  const wait = started_at ? `after ${queued} in the queue` : `not started in ${queued}`;
  const crashes = job.crashes ? `${job.crashes} ${job.crashes > 1 ? "crashes" : "crash"}` : "no crashes";
  const isUnpriced = usage.cost_usd == null && usage.input_tokens > 0;
  return figures(
    ["Time", timeOf(job), job.retried_at ? `in attempt ${job.attempt}` : wait],
    ["Steps", count(steps.length), calls.join(", ")],
    ["Tokens", count(usage.input_tokens + usage.output_tokens), inAndOut(usage)],
    [
      "Cost",
      dollars(usage.cost_usd),
      isUnpriced ? "the model has no known price" : children.has(job.id) && "with its sub-agents",
    ],
    unconfirmed(usage),
    ["Attempt", count(job.attempt), isStalled(job) ? "its worker is silent" : crashes],
  );
}

function details(job) {
  const related = (id, route, query) =>
    id && h("a.mono", { href: href(route, query), title: id }, id.length > 30 ? shortId(id) : id);
  const tenant = otherTenant(job);
  return facts([
    ["Id", h("code.whole", job.id)],
    ["Tenant", tenant && link(tenant, "jobs", { tenant })],
    ["Agent", agentLink(job.agent)],
    ["Version", h("span.mono", job.agent_version)],
    ["Created", dateTime(job.created_at)],
    ["Retried", job.retried_at && dateTime(job.retried_at)],
    ["Ended", job.finished_at && dateTime(job.finished_at)],
    ["Queue", `${job.queue}, ${job.priority} priority`],
    ["Worker", job.worker],
    ["Key", job.key_name],
    ["Conversation", related(job.conversation_id, "jobs", { tenant, conversation_id: job.conversation_id })],
    ["Chat", job.turn && !job.batch_id && link("Open the conversation", path`agents/${job.agent}`, { conversation: job.conversation_id, as: tenant })],
    ["Parent", related(job.parent_id, `jobs/${job.parent_id}`)],
    ["Batch", related(job.batch_id, `batches/${job.batch_id}`)],
    ["Schedule", job.schedule && scheduleLink(job.schedule, job)],
    ["As a test", !isOpen(job) && h("code.whole", `taskhand jobs export ${job.id}`)],
  ]);
}

function tree(children, id) {
  const branch = (job) =>
    h(
      "li",
      { "data-key": job.id },
      h(
        "a.plain",
        { href: href(`jobs/${job.id}`) },
        h("span.dot", {
          class: toneOf(jobStatus(job)),
          role: "img",
          "aria-label": jobStatus(job),
          title: jobStatus(job),
        }),
        h("b", job.agent),
        h("span.muted", job.status === "failed" ? job.error.code : gist(job.input)),
        h("span", dollars(job.usage.cost_usd)),
      ),
      tree(children, job.id),
    );
  return children.has(id) && h("ul", children.get(id).map(branch));
}

function retry(page, job) {
  ask(
    "Retry this job",
    "Retry job",
    (limits) => post(path`jobs/${job.id}/retry`, numbers(limits)).then(page.refresh),
    h("p", `It goes on from its last good step. If it ran into a limit${me.tenant ? " of yours" : ""}, raise that here.`),
    h(
      ".filters",
      !me.tenant && field("Rounds", numberInput("max_steps", { step: 1, placeholder: "as before" })),
      field("Seconds", numberInput("timeout_seconds", { placeholder: "as before" })),
      field("Budget in USD", numberInput("budget_usd", { placeholder: "as before" })),
    ),
  );
}

function cancel(page, job) {
  const effect = h("p", "Its sub-agents stop too. What its tools have done stays done.");
  ask("Cancel this job?", "Cancel job", () => post(path`jobs/${job.id}/cancel`).then(page.refresh), effect);
}
