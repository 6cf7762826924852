// Forms, dialogs and buttons that call the API, and say so when it refuses.

import { parseJson } from "./api.js";
import { h } from "./dom.js";
import { toast } from "./parts.js";

export const field = (label, control, hint) =>
  h("label.field", { "data-key": control.name }, h("span", label), control, hint && h("small", hint));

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

const busy = new WeakSet();

/** A second press while the first is under way does nothing. */
async function once(element, work, onError) {
  if (busy.has(element)) return;
  busy.add(element);
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    onError(error.message);
  } finally {
    busy.delete(element);
    element.ariaBusy = null;
  }
}

export function button(label, work, attributes) {
  // The second half of a double click may land on what has moved into this place, such as the next approval.
  const onclick = (event) => event.detail < 2 && once(event.currentTarget, work, toast);
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** Calls `work(values, form)`. A failure shows in the form's `.error`, if it has one. */
export function form(selector, work, ...children) {
  function onsubmit(event) {
    event.preventDefault();
    const element = event.currentTarget;
    const line = element.querySelector(".error");
    line?.replaceChildren();
    const values = Object.fromEntries(new FormData(element));
    once(element, () => work(values, element), line ? (message) => line.append(message) : toast);
  }
  return h(`form${selector}`, { onsubmit }, children);
}

/** One line to send: Enter sends it, and Shift+Enter breaks it. */
export function composer(label, placeholder, send) {
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.currentTarget.form.requestSubmit();
  }
  const text = h("textarea", {
    name: "text",
    rows: 1,
    required: true,
    "aria-label": label,
    placeholder,
    onkeydown,
  });
  const work = (values, element) => send(values.text).then(() => element.reset());
  return form(".composer", work, text, h("button.primary", "Send"));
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
  const element = dialog(title, form(".stack", submit, fields, h("p.error", { role: "alert" }), footer));
  element.querySelector("form :is(input, select, textarea, button)").focus();
}
