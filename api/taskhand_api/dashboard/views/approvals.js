// The inbox of tool calls and questions that wait for a person, and past decisions.

import { fullPage, get, list, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button } from "../lib/forms.js";
import { PAGE_SIZE, href } from "../lib/page.js";
import { empty, heading, tabs, withCode } from "../lib/parts.js";
import { decisionCard } from "../job/approval.js";
import { Inbox } from "../job/inbox.js";

const STATUSES = [
  ["pending", "Pending"],
  ["approved", "Approved"],
  ["rejected", "Rejected"],
  ["expired", "Expired"],
  ["cancelled", "Cancelled"],
];
const ADVICE =
  "A call of a tool marked `@tool(approval=True)` waits here until someone decides, as does a question.";

export default function approvals(page) {
  const { status = "pending", cursor } = page.query;
  const isPending = status === "pending";
  const inbox = new Inbox();
  const clear = () => (inbox.clearSettled(), page.draw());
  // Nobody aims at a hidden tab.
  document.addEventListener("visibilitychange", () => document.hidden && clear(), { signal: page.signal });

  // What each job was asked, to judge its call by. It never changes, so it is read once.
  const inputs = new Map();
  async function readInput(id) {
    const job = await get(path`jobs/${id}`).catch((error) => (error.status < 500 ? {} : Promise.reject(error)));
    inputs.set(id, job.input ?? job.input_file);
  }

  async function load() {
    const order = isPending ? "asked" : "decided";
    const [listed, questions] = await Promise.all([
      fullPage("approvals", { status, order, cursor, limit: PAGE_SIZE }),
      isPending && !cursor ? list("questions", {}, PAGE_SIZE) : [],
    ]);
    const unread = new Set(listed.data.map((one) => one.job_id).filter((id) => !inputs.has(id)));
    await Promise.all([...unread].map(readInput));
    if (isPending) await inbox.update([...questions, ...listed.data]);
    return listed;
  }

  function view(listed) {
    const cards = isPending
      ? inbox.cards(page.refresh, inputs)
      : listed.data.map((one) => decisionCard(one, inputs.get(one.job_id)));
    const nothing = empty(isPending ? "Nothing needs approval" : `No call is ${status}`, withCode(ADVICE));
    return [
      heading(
        "Approvals",
        isPending && button("Clear decided", clear, { disabled: !inbox.hasSettled }),
        tabs("Status", STATUSES, status, (value) => href("approvals", { status: value })),
      ),
      cards.length ? cards : h(".card", nothing),
      page.pager(listed, "approvals", { status }, isPending ? ["Oldest", "Newer"] : undefined),
    ];
  }
  page.show(load, view);
}
