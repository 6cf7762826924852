// What a job waits for from outside: the answer to a question, or a signal.

import { path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { gist } from "../lib/format.js";
import { ask, button, errorLine, field, form, readJson } from "../lib/forms.js";
import { badge, inPlaceOf, toast } from "../lib/parts.js";
import { needing } from "../lib/rights.js";
import { schemaFields } from "../lib/schema-form.js";
import { footnote } from "./approval.js";

export const WAIT_KINDS = ["sleep", "signal", "question"];

/** Once answered, it stays exactly as large, as an approval's card does. */
export function questionCard(asked, onAnswered) {
  const { id, agent, question, schema, status } = asked;
  async function answer(value) {
    await post(path`questions/${id}`, { answer: value }).finally(onAnswered);
    toast(`Answered "${gist(question)}" with ${gist(value)}`);
  }
  const isOpen = status === "open";
  const isYesOrNo = schema.type === "boolean";
  const choices = h(
    ".actions",
    isYesOrNo
      ? [button("No", () => answer(false)), button("Yes", () => answer(true), { class: "primary" })]
      : h("button.primary", "Answer"),
  );
  const actions = isOpen ? needing("submit", choices) : inPlaceOf(choices, h(".outcome", badge(status)));
  const { fields, read } = schemaFields(schema, "Answer");
  const body = form(
    ".stack.padded",
    (values) => answer(read(values)),
    h("p.prose", question), // never clipped: all of it is being answered
    !isYesOrNo && [
      h(".stack", { inert: !isOpen }, needing("submit", fields)),
      errorLine(),
      h(".actions", actions),
    ],
    footnote(asked),
  );
  return h(
    "section.card.approval",
    { "data-key": id, "aria-label": `Question from ${agent}`, tabindex: -1, class: isOpen && "pending" },
    h("header", h("h2", `${agent} asks`), h(".actions", isYesOrNo && actions)),
    body,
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
