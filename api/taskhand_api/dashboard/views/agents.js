// The agents that workers have published.

import { list, me } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { agentLink } from "../lib/links.js";
import { badge, empty, heading, table, withCode } from "../lib/parts.js";
import { configProblems } from "../agent/problems.js";

const COLUMNS = [
  ["Agent", (agent) => agentLink(agent.name)],
  ["Status", (agent) => badge(agent.status)],
  ["Description", (agent) => agent.problem ?? agent.description, "fill"],
  ["Strategy", (agent) => agent.strategy, "wide"],
  ["Queue", (agent) => agent.queue, "wide"],
  ["Running", (agent) => count(agent.running), "number wide"],
  ["Backlog", (agent) => count(agent.queued), "number wide"],
];

export const listWorkers = () => (me.tenant ? [] : list("workers"));

export default function agents(page) {
  const advice = withCode("Write instructions in `config/agents/NAME.md`, and start a worker.");
  const view = ([found, workers]) => [
    heading("Agents"),
    configProblems(workers),
    h(".card", found.length ? table(COLUMNS, found, (agent) => agent.name) : empty("No agents yet", advice)),
  ];
  page.show(() => Promise.all([list("agents"), listWorkers()]), view);
}
