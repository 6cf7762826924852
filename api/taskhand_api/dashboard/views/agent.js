// One agent: why it cannot run, its playground and conversations, and what it is made of.

import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ask, button } from "../lib/forms.js";
import { buttonLink, crumb } from "../lib/links.js";
import { badge, heading, notice, withCode } from "../lib/parts.js";
import { needing } from "../lib/rights.js";
import { about } from "../agent/about.js";
import { Conversations } from "../agent/conversations.js";
import { Playground } from "../agent/playground.js";
import { loadProblems } from "../agent/problems.js";
import { listWorkers } from "./agents.js";
import { loadVersions, versionsCard } from "./versions.js";

const OFFLINE = "Its jobs are accepted, and wait. If a worker does not start, `taskhand check` says why.";

export default function agent(page, name) {
  page.title = name;
  const conversations = new Conversations(page, name);
  const playground = new Playground(page, name, conversations.expire);

  async function load() {
    const [workers, agent] = await Promise.all([
      listWorkers(),
      get(path`agents/${name}`).catch((error) => error),
    ]);
    if (agent instanceof Error) {
      if (["unknown_agent", "no_agents"].includes(agent.code) && loadProblems(name, null, workers)) return { workers };
      throw agent;
    }
    const [versions] = await Promise.all([loadVersions(name), playground.load(), conversations.load()]);
    return { agent, workers, versions };
  }

  function view({ agent, workers, versions }) {
    const title = [crumb("Agents", "agents"), name];
    const jobs = buttonLink("See its jobs", "jobs", { agent: name });
    const problems = loadProblems(name, agent, workers);
    if (!agent) return [heading(title, jobs), problems];
    return [
      heading([title, badge(agent.status)], jobs, needing("admin", stopOrStart(page, agent))),
      agent.problem && notice("bad", "It cannot run", agent.problem),
      problems,
      agent.status === "offline" && !agent.problem && !problems && notice("warn", "No worker has it", withCode(OFFLINE)),
      h(
        ".split",
        h(".stack", playground.view(agent)),
        h(".stack", conversations.view(playground.conversation), about(agent)),
      ),
      versionsCard(page, name, versions),
    ];
  }

  page.show(load, view);
}

function stopOrStart(page, { name, status }) {
  const set = (verb) => post(path`agents/${name}/${verb}`).then(page.refresh);
  if (status === "stopped") return button("Start", () => set("start"));
  const effect = "Running jobs go on. New ones are accepted, and wait until you start it again.";
  return button("Stop", () => ask(`Stop ${name}?`, "Stop agent", () => set("stop"), h("p", effect)));
}
