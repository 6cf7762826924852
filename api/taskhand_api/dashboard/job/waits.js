// What a job waits for from outside: the answer to a question, or a signal.

import { path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dateTime } from "../lib/format.js";
import { ask, button, field, form, readJson } from "../lib/forms.js";
import { jobLink } from "../lib/links.js";
import { toast, when } from "../lib/parts.js";
import { schemaFields } from "../lib/schema-form.js";

export const WAIT_KINDS = ["sleep", "signal", "question"];

export function questionCard({ id, agent, question, schema, job_id, created_at, expires_at }, onAnswered) {
  async function answer(value) {
    await post(path`questions/${id}`, { answer: value }).finally(onAnswered);
    toast("Answered.");
  }
  const isYesOrNo = schema.type === "boolean";
  const choices = [button("No", () => answer(false)), button("Yes", () => answer(true), { class: "primary" })];
  const { fields, read } = schemaFields(schema, "Answer");
  return h(
    "section.card.approval.pending",
    { "data-key": id, "aria-label": `Question from ${agent}` },
    h("header", h("h2", `${agent} asks`), h(".actions", isYesOrNo && choices)),
    form(
      ".stack.padded",
      (values) => answer(read(values)),
      h("p.prose", question), // never clipped: all of it is being answered
      !isYesOrNo && [fields, h("p.error", { role: "alert" }), h(".actions", h("button.primary", "Answer"))],
      h(
        "p.muted",
        ["Asked ", when(created_at), " in job ", jobLink(job_id), ". "],
        expires_at && `Expires ${dateTime(expires_at)}.`,
      ),
    ),
  );
}

/** Only a workflow has steps of its own that are keyed by their arguments. */
export const isWorkflow = ({ steps }) => steps.some(({ key }) => /^[^/]+:[0-9a-f]{12}:\d+$/.test(key));

export function signalButton({ job, steps }, onSent) {
  const awaited = steps.find(({ kind, status }) => kind === "signal" && status === "waiting");
  if (!awaited && !isWorkflow({ steps })) return null;
  async function send({ name, data }) {
    await post(path`jobs/${job.id}/signals/${name.trim()}`, data.trim() ? readJson(data, "Data") : null);
    toast("Sent.");
    onSent();
  }
  const open = () =>
    ask(
      "Send a signal",
      "Send signal",
      send,
      field("Name", h("input", { name: "name", required: true, value: awaited?.name })),
      field("Data", h("textarea.mono", { name: "data", rows: 5, spellcheck: "false" }), "As JSON, or empty."),
    );
  return button("Signal", open, { class: awaited && "primary" });
}
