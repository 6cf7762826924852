// Text and JSON from users, models and tools, at a length that keeps a page quick.

import { h } from "./dom.js";
import { asText, count, json } from "./format.js";
import { dialog } from "./forms.js";

const MAX_SHOWN_CHARACTERS = 3000;
const MAX_ONE_LINE = 100;

function clipped(selector, text) {
  if (text.length <= MAX_SHOWN_CHARACTERS) return h(selector, text);
  const onclick = () => dialog("The whole text", h(".stack", h(selector, text)), "drawer");
  const more = h("button.link", { onclick }, `Show all ${count(text.length)} characters`);
  return h(selector, text.slice(0, MAX_SHOWN_CHARACTERS), "… ", more);
}

export function code(value) {
  const line =
    typeof value === "string" ? value : json(value, 1).replace(/(,?)\n */g, (_, comma) => comma && ", ");
  return clipped("pre", line.length <= MAX_ONE_LINE ? line : asText(value));
}

/** Text as prose, and anything else as JSON. */
export const prose = (value) => (typeof value === "string" ? clipped(".prose", value) : code(value));

export const folded = (summary, body) => h("details", { "data-key": summary }, h("summary", summary), body);

/** A message's content, with each attachment as its kind. */
export const contentOf = ({ content }) =>
  Array.isArray(content) ? content.map((part) => part.text ?? `[${part.type}]`).join("\n") : (content ?? "");
