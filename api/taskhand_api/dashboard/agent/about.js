// What an agent is made of.

import { me } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, json } from "../lib/format.js";
import { card, facts } from "../lib/parts.js";
import { folded, prose } from "../lib/values.js";

export function about(agent) {
  const schemas = [
    ["Input", agent.input_schema],
    ["Output", agent.output_schema],
    ["State", agent.state_schema],
  ];
  const schema = ([title, given]) => given && folded(`${title} schema`, h("pre", json(given)));
  const described = facts([
    ["Description", agent.description],
    ["Version", h("span.mono", agent.version)],
    ["Strategy", agent.strategy],
    ["Queue", agent.queue],
    ["Workers", !me.tenant && count(agent.workers)],
    ["Jobs", `${count(agent.running)} running, ${count(agent.queued)} in the backlog`],
    ["Tools", agent.tools.join(", ")],
    ["Actions", agent.actions.map((action) => action.name).join(", ")],
    ["Capabilities", agent.capabilities.join(", ")],
  ]);
  const shown = schemas.some(([, given]) => given)
    ? schemas.map(schema)
    : h("p.muted", "It takes text and gives text.");
  return [
    card("About", described),
    agent.instructions && card("Instructions", h(".padded", prose(agent.instructions))),
    card("Schemas", h(".stack.padded", shown)),
  ];
}
