// One step: its exact request and reply, and forking the job from it.

import { get, me, path, post } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { asText, count, dateTime, dollars, gist, json, secondsBetween, timeOf, took } from "../lib/format.js";
import { ask, button, dialog, field } from "../lib/forms.js";
import { go } from "../lib/page.js";
import { badge, facts, notice } from "../lib/parts.js";
import { needing } from "../lib/rights.js";
import { code, contentOf, folded, prose } from "../lib/values.js";
import { WAIT_KINDS } from "./waits.js";

const TONES = {
  model: "active",
  agent: "agent",
  approval: "warn",
  question: "warn",
  signal: "warn",
  sleep: "idle",
};

export const isReused = (job, step) =>
  Boolean(job.forked_from) && secondsBetween(job.created_at, step.started_at) < 0;

/** A wait that ran out or was given up is no fault. */
export function stepStatus({ kind, status, error }) {
  if (error?.code === "wait_timeout") return "timed out";
  return WAIT_KINDS.includes(kind) && error?.code === "interrupted" ? "cancelled" : status;
}

export function stepTitle({ kind, name, input, started_at }) {
  if (kind === "sleep") return took(started_at, input.until);
  return kind === "question" ? gist(input.question.split("\n")[0]) : name;
}

const STATUS_TONES = { failed: "bad", unknown: "warn", "timed out": "idle", cancelled: "idle" };

export const stepTone = (step) => STATUS_TONES[stepStatus(step)] ?? TONES[step.kind] ?? "good";

export const entry = (key, label, tone, ...body) =>
  h(".entry", { "data-key": key }, h("span.kind", { class: tone }, label), h(".body", body));

export function forkButton(job, step, kind = "quiet") {
  const attributes = { class: kind, "aria-label": `Fork from ${step.key}` };
  return needing("submit", button("Fork", () => fork(job, step), attributes));
}

function fork(job, step) {
  async function submit({ model = "", instructions }) {
    const changes = { model: model.trim() || null, instructions: instructions.trim() ? instructions : null };
    const made = await post(path`jobs/${job.id}/fork`, { from_step: step.key, ...changes });
    go(`jobs/${made.id}`);
  }
  const text = h("textarea", { name: "instructions", rows: 9 });
  async function fill() {
    text.value = (await get(path`agents/${job.agent}`)).instructions;
    text.focus();
  }
  ask(
    "Fork from this step",
    "Run the fork",
    submit,
    h(
      "p",
      "A new job runs again from ",
      h("code", step.key),
      ". Earlier steps are reused and cost nothing, and a tool with side effects asks for approval first.",
    ),
    !me.tenant &&
      field(
        "Model",
        h("input", { name: "model", placeholder: step.kind === "model" && step.name }),
        "An entry of taskhand.toml, or a model's name. Empty keeps the job's.",
      ),
    field("Instructions", text, "In place of those that the job ran with. Empty keeps them."),
    h("p", button("Start from the agent's current instructions", fill, { class: "link" })),
  );
}

export async function inspect(job, { key, kind, name }) {
  const body = h(".stack", h("p.muted", "Loading…"));
  dialog(`${kind} ${name}`, body, "drawer");
  try {
    render(body, details(job, await get(path`jobs/${job.id}/steps/${key}`)));
  } catch (error) {
    render(body, notice("bad", "The step did not load", error.message));
  }
}

function details(job, step) {
  const { usage, input, output } = step;
  const part = (title, ...content) => h("section.stack", { "aria-label": title }, h("h3", title), content);
  const exactly = (value) => h("pre", asText(value));
  const share = (all, some, kind) => `${count(all)}, of which ${count(some)} ${kind}`;
  const isModel = step.kind === "model";
  return [
    h(".heading", h("span", badge(step.status), " ", h("code", step.key)), forkButton(job, step, null)),
    facts([
      ["Started", dateTime(step.started_at)],
      ["Took", step.finished_at && timeOf(step, job)],
      ["Input tokens", usage && share(usage.input_tokens, usage.cached_tokens, "cached")],
      ["Output tokens", usage && share(usage.output_tokens, usage.reasoning_tokens, "reasoning")],
      ["Cost", usage && dollars(usage.cost_usd)],
      ["Unconfirmed", usage?.unconfirmed_usd ? `up to ${dollars(usage.unconfirmed_usd)} more` : null],
    ]),
    step.error && notice("bad", step.error.code, step.error.message),
    step.traceback && part("Traceback", exactly(step.traceback)),
    input != null &&
      part(
        "Request",
        isModel
          ? [input.messages.map(message), folded("As JSON, with tools and parameters", h("pre", json(input)))]
          : exactly(input),
      ),
    step.partial_text && part("Reply, as far as it came", prose(step.partial_text)),
    output != null &&
      part("Reply", isModel ? [message(output), folded("As JSON", h("pre", json(output)))] : exactly(output)),
  ];
}

function message(sent) {
  const calls = (sent.tool_calls ?? []).map(({ function: call }) => code(`${call.name}(${call.arguments})`));
  const text = contentOf(sent);
  return entry(null, sent.role, null, text && (sent.role === "tool" ? code : prose)(text), calls);
}
