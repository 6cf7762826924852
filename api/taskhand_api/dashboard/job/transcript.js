// What was said and done in a job, in order, with the model's words as they arrive.

import { h } from "../lib/dom.js";
import { fileLink } from "../lib/files.js";
import { count, dateTime, isOpen, isStalled } from "../lib/format.js";
import { jobLink } from "../lib/links.js";
import { badge } from "../lib/parts.js";
import { code, contentOf, folded, prose } from "../lib/values.js";
import { entry, inspect, stepStatus, stepTitle, stepTone } from "./step.js";
import { WAIT_KINDS, isWorkflow } from "./waits.js";
import { MAX_STEPS, modelTries, pastFailures } from "./watch.js";

export function transcript({ job, files, steps, events, liveText, hasMoreSteps }) {
  const firstModel = !isWorkflow({ steps }) && steps.find((step) => step.kind === "model");
  const tries = modelTries(events);
  const timed = [
    ...steps.map((step) => [
      tries.get(step.key)?.at(-1).from ?? step.started_at,
      stepEntries(job, step, step === firstModel, liveText.get(step.key)),
    ]),
    ...events.map((event, index) => [event.created_at, eventEntry(event, events, index)]),
    ...pastFailures(events).map((failure) => [failure.from, failureEntry(failure)]),
  ].sort(([a], [b]) => new Date(a) - new Date(b));
  const lastSaid = steps.findLast((step) => step.kind === "model")?.output?.content;
  return [
    job.input != null && job.input !== "" && entry("input", "input", null, prose(job.input)),
    job.input_file && entry("file", "file", null, code(job.input_file)),
    files.length > 0 && entry("files", "files", null, files.map(fileLink)),
    Object.keys(job.context).length > 0 && entry("context", "context", null, code(job.context)),
    timed.map(([, entries]) => entries),
    hasMoreSteps && entry("more", "", null, h("p.muted", `These are the first ${count(MAX_STEPS)} steps.`)),
    job.unread_messages.map((text, index) => unreadEntry(job, text, index)),
    job.status === "succeeded" &&
      job.output !== lastSaid &&
      entry("output", "output", "good", prose(job.output)),
  ];
}

const underWay = (job) => (isStalled(job) ? "stalled" : "running");

function stepEntries(job, step, isFirstModel, liveText) {
  const title = h(
    ".title",
    h(
      "button.link.step",
      { onclick: () => inspect(job, step), title: "Show the exact request and reply" },
      step.kind === "question" ? "asks" : stepTitle(step),
    ),
    step.status !== "succeeded" && badge(step.status === "started" ? underWay(job) : stepStatus(step)),
    remark(step),
  );
  const trouble = [
    step.error && !WAIT_KINDS.includes(step.kind) && h(".prose.error", step.error.message),
    step.traceback && folded("Traceback", code(step.traceback)),
  ];
  const own = (...body) => entry(step.key, step.kind, stepTone(step), title, body, trouble);
  if (step.kind !== "model") return own(action(step));

  // The first user message only repeats the input, which is shown above.
  const told = step.input.messages
    .filter((message) => message.role === "user")
    .slice(isFirstModel && (job.input != null || job.files.length) ? 1 : 0);
  const system = step.input.messages.find((message) => message.role === "system");
  return [
    told.map((message, index) => entry(`${step.key} ${index}`, "user", null, prose(contentOf(message)))),
    own(system && folded("Instructions", prose(contentOf(system))), reply(step, liveText)),
  ];
}

function remark({ kind, input, output, status }) {
  if (kind === "agent") return input.job_id && jobLink(input.job_id);
  if (WAIT_KINDS.includes(kind))
    return status === "waiting" && input.until && h("span.muted", `until ${dateTime(input.until)}`);
  const calls = kind === "model" && output?.tool_calls?.map((call) => call.function.name);
  return calls?.length > 0 && h("span.muted", `calls ${[...new Set(calls)].join(", ")}`);
}

function reply({ output, status, error, partial_text }, liveText) {
  if (status === "started") return liveText && h(".prose.streaming", liveText);
  const cutShort = error?.code === "interrupted" && (partial_text ?? liveText);
  if (!output) return cutShort && prose(cutShort);
  const reasoning = output.reasoning_content ?? output.reasoning;
  const text = contentOf(output);
  return [typeof reasoning === "string" && folded("Reasoning", prose(reasoning)), text && prose(text)];
}

function action({ kind, input, output }) {
  if (kind === "approval") {
    if (!output) return null;
    const decision = [
      output.status,
      output.decided_by && ` by ${output.decided_by}`,
      output.reason && `: ${output.reason}`,
    ];
    return [h("p.prose", decision), output.edited_arguments && code(output.edited_arguments)];
  }
  const result = (value) => value != null && value !== "" && h(".result", code(value));
  if (kind === "question") return [prose(input.question), output != null && h(".call", result(output))];
  if (WAIT_KINDS.includes(kind)) return output != null && h(".call", result(output));
  if (kind === "code") return h(".call", code(input.code), result(output?.printed));
  if (kind === "agent") return h(".call", input.input != null && code(input.input), result(output));
  return (input ?? output) != null && h(".call", input != null && code(input), result(output));
}

function failureEntry({ id, attempt, error }) {
  const title = h("p", `Attempt ${attempt} failed: `, h("code", error.code));
  return entry(`failure ${id}`, "failed", "bad", title, h(".prose.error", error.message));
}

function unreadEntry(job, text, index) {
  const remark = isOpen(job) ? "The model has not read this yet." : "The job ended before the model read this.";
  return entry(`unread ${index}`, "user", "warn", prose(text), h("small.muted", remark));
}

function eventEntry({ id, type, data }, events, index) {
  const line = (label, tone, ...body) => entry(`event ${id}`, label, tone, body);
  if (type === "job.queued" && data.crashes) {
    const next = events.slice(index).find((event) => event.type === "job.started");
    return line(
      "crash",
      "bad",
      h("p", data.reason, next && ` Resumed on ${next.data.worker}, with its finished steps kept.`),
    );
  }
  if (type === "job.queued" && data.attempt)
    return line("retry", "idle", h("p", `Attempt ${data.attempt} goes on from the last good step.`));
  if (type === "file.saved") return line("saved", "good", fileLink(data));
  if (type === "state.changed") return line("state", "idle", folded("The state changed", code(data.state)));
  const isOwn = /^((job|step|approval|plan)\.|question\.(asked|answered)$|signal\.received$)/.test(type);
  return !isOwn && line("event", "idle", folded(type, code(data)));
}
