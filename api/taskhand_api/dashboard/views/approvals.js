// The inbox of tool calls and questions that wait for a person.

import { fullPage, get, list, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dateTime, gist, json } from "../lib/format.js";
import { ask, button, field, readJson } from "../lib/forms.js";
import { jobLink, otherTenant } from "../lib/links.js";
import { href } from "../lib/page.js";
import { badge, empty, heading, pager, tabs, toast, when, withCode } from "../lib/parts.js";
import { questionCard } from "../job/waits.js";

const STATUSES = [
  ["pending", "Pending"],
  ["approved", "Approved"],
  ["rejected", "Rejected"],
  ["expired", "Expired"],
];

export default function approvals(page) {
  const { status = "pending", cursor } = page.query;
  const advice = withCode(
    "A call of a tool marked `@tool(approval=True)` waits here until someone decides, as does a question.",
  );
  const nothing = empty(status === "pending" ? "Nothing needs approval" : `No call is ${status}`, advice);

  // What each job was asked, to judge its call by. It never changes, so it is read once.
  const inputs = new Map();
  async function load() {
    const listed = await fullPage("approvals", { status, cursor, limit: 50 });
    const unread = new Set(listed.data.map((one) => one.job_id).filter((id) => !inputs.has(id)));
    const read = async (id) => inputs.set(id, gist((await get(path`jobs/${id}`)).input));
    await Promise.allSettled([...unread].map(read));
    const showsQuestions = status === "pending" && !cursor;
    return { ...listed, questions: showsQuestions ? await list("questions", {}, 50) : [] };
  }

  const view = (listed) => [
    heading(
      "Approvals",
      tabs("Status", STATUSES, status, (value) => href("approvals", { status: value })),
    ),
    listed.questions.map((question) => questionCard(question, page.refresh)),
    listed.data.length || listed.questions.length
      ? listed.data.map((approval) => approvalCard(approval, page.refresh, inputs.get(approval.job_id)))
      : h(".card", nothing),
    pager(listed, (next) => href("approvals", { status, cursor: next }), cursor, ["Oldest", "Newer"]),
  ];
  page.show(load, view);
}

export function approvalCard(approval, onDecided, jobInput) {
  const { id, tool, agent, status, job_id, expires_at, edited_arguments } = approval;
  const isPending = status === "pending";

  async function decide(decision) {
    await post(path`approvals/${id}`, decision).finally(onDecided);
    toast(`${decision.approve ? "Approved" : "Rejected"} the call of ${tool}.`);
  }

  function edit() {
    const text = h(
      "textarea.mono",
      { name: "text", rows: 10, spellcheck: "false" },
      json(approval.arguments),
    );
    const approve = (values) => {
      const edited = readJson(values.text, "Arguments");
      // The API would take null for no edit, and run the call as it was.
      if (edited === null) throw new Error("Arguments: give a JSON object.");
      return decide({ approve: true, arguments: edited });
    };
    ask(`Edit the call of ${tool}`, "Approve with these", approve, field("Arguments", text));
  }

  function reject() {
    const reason = field(
      "Reason",
      h("textarea", { name: "reason", rows: 3 }),
      "Optional. The model is told.",
    );
    ask(
      `Reject the call of ${tool}`,
      "Reject call",
      (values) => decide({ approve: false, reason: values.reason || null }),
      reason,
    );
  }

  const choices = [
    button("Reject", reject),
    button("Edit", edit),
    button("Approve", () => decide({ approve: true }), { class: "primary" }),
  ];
  return h(
    "section.card.approval",
    { "data-key": id, "aria-label": `Approval of ${tool}`, class: isPending && "pending" },
    h(
      "header",
      h("h2", `${agent} ${isPending ? "needs approval" : "asked"} to call `, h("code", tool)),
      h(".actions", isPending ? choices : badge(status)),
    ),
    h(
      ".stack.padded",
      jobInput && h("p.prose", h("span.muted", "Its input: "), h("bdi", jobInput)),
      approval.why && h("p", approval.why),
      h("pre", json(approval.arguments)), // never clipped: all of it is being approved
      edited_arguments && [h("p", "Edited to:"), h("pre", json(edited_arguments))],
      h(
        "p.muted",
        ["Asked ", when(approval.created_at), " in job ", jobLink(job_id), ". "],
        otherTenant(approval) && `Tenant: ${approval.tenant}. `,
        isPending && expires_at && `Expires ${dateTime(expires_at)}.`,
        approval.decided_by &&
          `Decided by ${approval.decided_by}${approval.reason ? `: ${approval.reason}` : "."}`,
      ),
    ),
  );
}
