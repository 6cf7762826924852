// One agent: its schemas, and a playground with a form for typed input or a chat for text.

import { get, isAdmin, list, me, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, dollars, isOpen, json } from "../lib/format.js";
import { ask, button, composer, form } from "../lib/forms.js";
import { jobLink } from "../lib/links.js";
import { href } from "../lib/page.js";
import { badge, card, empty, facts, heading, notice } from "../lib/parts.js";
import { schemaFields } from "../lib/schema-form.js";
import { folded, prose } from "../lib/values.js";
import { standing } from "../job/standing.js";
import { entry, transcript } from "../job/transcript.js";
import { questionCard } from "../job/waits.js";
import { JobWatch } from "../job/watch.js";
import { approvalCard } from "./approvals.js";
import { loadVersions, versionsCard } from "./versions.js";

const MAX_CHAT_JOBS = 200;

export default function agent(page, name) {
  page.title = name;
  let { conversation } = page.query;
  let watch;

  async function load() {
    const [agent, versions, jobs] = await Promise.all([
      get(path`agents/${name}`),
      loadVersions(name),
      conversation ? list("jobs", { conversation_id: conversation }, MAX_CHAT_JOBS) : [],
    ]);
    const [latest, ...earlier] = jobs.filter((job) => !job.parent_id);
    if (latest?.id !== watch?.id) {
      watch?.stop();
      watch = latest && new JobWatch(page, latest.id);
    }
    return { agent, versions, earlier: earlier.reverse(), latest: await watch?.load() };
  }

  /** The address names the conversation, so that a reload keeps it. */
  function enter(id) {
    conversation = id;
    if (!page.signal.aborted) history.replaceState(null, "", href(path`agents/${name}`, { conversation }));
    page.refresh();
  }

  async function submit(input, conversation_id) {
    const job = await post("jobs", {
      agent: name,
      input,
      conversation_id,
      metadata: { source: "playground" },
    });
    enter(job.conversation_id);
  }

  function chat({ earlier, latest }) {
    const turns = latest
      ? h(".transcript", earlier.map(pastTurn), live(page, latest))
      : empty(
          "Say something to start",
          "Each message is a real job, and the agent remembers the conversation.",
        );
    const body = [turns, composer("Message", `Message ${name}`, (text) => submit(text, conversation))];
    return card("Playground", body, latest && button("New chat", () => enter(null), { class: "quiet" }));
  }

  function typed({ agent, latest }) {
    const { fields, read } = schemaFields(agent.input_schema);
    const inputs = form(
      ".stack.padded",
      (values) => submit(read(values)),
      fields,
      h(".actions", h("button.primary", "Run")),
    );
    return [card("Playground", inputs), latest && card("Result", h(".transcript", live(page, latest)))];
  }

  function view(found) {
    const { agent } = found;
    const set = (verb) => post(path`agents/${name}/${verb}`).then(page.refresh);
    const stop = () =>
      ask(
        `Stop ${name}?`,
        "Stop agent",
        () => set("stop"),
        h("p", "Running jobs go on. New ones are accepted, and wait until you start it again."),
      );
    return [
      heading(
        [h("a.crumb", { href: href("agents") }, "Agents"), name, badge(agent.status)],
        h("a.button", { href: href("jobs", { agent: name }) }, "See its jobs"),
        isAdmin() && (agent.status === "stopped" ? button("Start", () => set("start")) : button("Stop", stop)),
      ),
      agent.problem && notice("bad", "It cannot run", agent.problem),
      h(".split", h(".stack", agent.input_schema ? typed(found) : chat(found)), h(".stack", about(agent))),
      versionsCard(page, name, found.versions),
    ];
  }

  page.show(load, view);
}

function pastTurn(job) {
  const answer = job.error
    ? h(".prose.error", job.error.message)
    : isOpen(job)
      ? badge(job.status)
      : prose(job.output);
  return [
    entry(`${job.id} in`, "input", null, prose(job.input)),
    entry(job.id, "model", "active", answer, jobLine(job)),
  ];
}

function live(page, watch) {
  return h(
    ".turn",
    { "data-key": watch.id },
    transcript(watch),
    standing(watch),
    watch.approvals.map((approval) => approvalCard(approval, page.refresh)),
    watch.questions.map((question) => questionCard(question, page.refresh)),
    entry("job", "", null, jobLine(watch.job)),
  );
}

function jobLine({ id, status, usage }) {
  const cost = usage.cost_usd != null && `, ${dollars(usage.cost_usd)}`;
  return h("small.muted", "Job ", jobLink(id), ` ${status}`, cost);
}

function about(agent) {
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
    ["Jobs", `${count(agent.running)} running, ${count(agent.queued)} queued`],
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
