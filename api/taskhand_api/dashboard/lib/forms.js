// Forms, dialogs and buttons that call the API, and say so when it refuses.

import { parseJson } from "./api.js";
import { h } from "./dom.js";
import { toast } from "./parts.js";

export const field = (label, control, hint) =>
  h(
    "label.field",
    { "data-key": control.name },
    h("span", label),
    control,
    h("small.error"),
    hint && h("small", hint),
  );

/** Fields that belong together, and may have an error between them. */
export const group = (legend, name, ...fields) =>
  h("fieldset.stack", { name, "data-key": name }, h("legend", legend), fields, h("small.error"));

export const checkbox = (label, name, checked) =>
  h("label.check", h("input", { type: "checkbox", name, checked }), label);

export const numberInput = (name, attributes) =>
  h("input", { type: "number", name, step: "any", min: 0, ...attributes });

/** Each option is a value, or [value, label]. */
export function select(name, options, current, attributes) {
  function option(given) {
    const [value, label = value] = [given].flat();
    return h("option", { value, selected: value === current }, label);
  }
  return h("select", { name, ...attributes }, options.map(option));
}

/** The fields that were filled in, as numbers. */
export const numbers = (values) =>
  Object.fromEntries(
    Object.entries(values)
      .filter(([, text]) => text)
      .map(([name, text]) => [name, Number(text)]),
  );

export function readJson(text, label) {
  try {
    return parseJson(text);
  } catch (cause) {
    throw new Error(`${label}: this is not valid JSON. ${cause.message}`, { cause });
  }
}

/** A second press while the first is under way does nothing. */
async function once(element, work, onError) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    onError(error);
  } finally {
    element.ariaBusy = null;
  }
}

export function button(label, work, attributes) {
  // The second half of a double click may land on what has moved into this place, such as the next approval.
  const onclick = (event) => event.detail < 2 && once(event.currentTarget, work, ({ message }) => toast(message));
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** Where a form says what went wrong. */
export const errorLine = (text) => h("p.error", { role: "alert" }, text);

/** Calls `work(values, form)`. A failure shows at the fields that its `errors` name, else in the `errorLine`. */
export function form(selector, work, ...children) {
  function onsubmit(event) {
    event.preventDefault();
    const element = event.currentTarget;
    clearErrors(element);
    const values = Object.fromEntries(new FormData(element));
    once(element, () => work(values, element), (error) => showError(element, error));
  }
  return h(`form${selector}`, { onsubmit }, children);
}

export function clearErrors(element) {
  for (const line of element.querySelectorAll(".error")) line.replaceChildren();
  for (const control of element.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}

export function showError(element, { message, errors = [] }) {
  const unplaced = errors.filter((error) => !mark(element, error));
  const first = element.querySelector("[aria-invalid]");
  const rest = unplaced.map((error) => `${error.field}: ${error.message}`);
  const text = first ? ["Correct what is marked.", ...rest].join("\n") : message;
  const line = element.querySelector("p.error");
  if (line) line.replaceChildren(text);
  else toast(text);
  first?.closest("details")?.setAttribute("open", "");
  (first?.elements?.[0] ?? first)?.focus();
}

/** At the control that is named for the field, or for the nearest that holds it, as `a.b` does `a.b.0`. */
function mark(element, { field = "", message }) {
  const holders = [...element.querySelectorAll("[name]")].filter(({ name }) => `${field}.`.startsWith(`${name}.`));
  const control = holders.at(-1);
  const line = control?.closest(".field, fieldset")?.querySelector(":scope > small.error");
  if (!line) return false;
  const inner = field.slice(control.name.length + 1).replace(/^\d+/, (index) => `item ${Number(index) + 1}`);
  line.append(line.firstChild ? "\n" : "", inner && `${inner}: `, message);
  control.ariaInvalid = "true";
  return true;
}

/** One line to send: Enter sends it, and Shift+Enter breaks it. */
export function composer(label, placeholder, send, attachments) {
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.currentTarget.form.requestSubmit();
  }
  const text = h("textarea", {
    name: "text",
    rows: 1,
    "aria-label": label,
    placeholder,
    onkeydown,
  });
  async function work(values, element) {
    const box = element.querySelector("textarea");
    const sent = box.value;
    if (!sent.trim() && !attachments?.count) return;
    await send(sent, element);
    // What was typed meanwhile stays.
    if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length).trimStart();
  }
  return form(".composer", work, errorLine(), text, attachments?.view(), h("button.primary", "Send"));
}

export function dialog(title, body, kind) {
  const close = h("button.quiet", { onclick: () => element.close() }, "Close");
  const element = h("dialog", { class: kind, "aria-label": title }, h("header", h("h2", title), close), body);
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  return element;
}

/** A dialog that stays open until `work(values)` has succeeded. */
export function ask(title, verb, work, ...fields) {
  const footer = h("footer", h("button.primary", verb));
  const submit = async (values) => {
    await work(values);
    element.close();
  };
  const element = dialog(title, form(".stack", submit, fields, errorLine(), footer));
  element.querySelector("form :is(input, select, textarea, button)").focus();
}
