// A tool call that waits for a person, and one that has been decided.

import { path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dateTime, json, shorten } from "../lib/format.js";
import { ask, button, field, readJson } from "../lib/forms.js";
import { jobLink, otherTenant } from "../lib/links.js";
import { badge, inPlaceOf, toast } from "../lib/parts.js";
import { needing } from "../lib/rights.js";
import { prose } from "../lib/values.js";

const MAX_TOAST_CHARACTERS = 400;

/** Once decided, it stays exactly as large, so that the next card never slides under the pointer. */
export function approvalCard(approval, onDecided, jobInput) {
  const { status, edited_arguments: edited, decided_by } = approval;
  const choices = h(".actions", needing("approve", buttons(approval, onDecided)));
  const by = decided_by && h("span.muted", `${edited ? "as edited " : ""}by ${decided_by}`);
  const asked = whole(approval.arguments);
  return frame(
    approval,
    jobInput,
    status === "pending" ? choices : inPlaceOf(choices, h(".outcome", badge(status), by)),
    edited ? inPlaceOf(asked, whole(edited)) : asked,
  );
}

export function decisionCard(approval, jobInput) {
  const { status, edited_arguments: edited, decided_at, decided_by, reason } = approval;
  return frame(
    approval,
    jobInput,
    badge(status),
    [whole(approval.arguments), edited && [h("p", "Edited to:"), whole(edited)]],
    [
      `${status[0].toUpperCase()}${status.slice(1)} `,
      h("time", { datetime: decided_at }, dateTime(decided_at)),
      decided_by && ` by ${decided_by}`,
      reason ? `: ${reason}` : ".",
    ],
  );
}

const whole = (value) => h("pre", json(value)); // never clipped: all of it is being approved

function frame(approval, jobInput, actions, call, outcome) {
  const { id, tool, agent, status, why } = approval;
  return h(
    "section.card.approval",
    { "data-key": id, "aria-label": `Approval of ${tool}`, tabindex: -1, class: status === "pending" && "pending" },
    h("header", h("h2", `Approval for ${agent} to call `, h("code", tool)), h(".actions", actions)),
    h(
      ".stack.padded",
      why && h("p", why),
      call, // beside the buttons, however long the input is
      jobInput != null && h("div", h("span.muted", "Its input: "), prose(jobInput)),
      footnote(approval, outcome),
    ),
  );
}

/** Of an approval or a question: where it was asked, and its `outcome`, or else when it expires. */
export function footnote(asked, outcome) {
  return h(
    "p.muted",
    [`Asked ${dateTime(asked.created_at)} in job `, jobLink(asked.job_id), ". "],
    otherTenant(asked) && `Tenant: ${asked.tenant}. `,
    outcome ?? (asked.expires_at && `Expires ${dateTime(asked.expires_at)}.`),
  );
}

function buttons(approval, onDecided) {
  const { id, tool } = approval;

  async function decide(decision) {
    const decided = await post(path`approvals/${id}`, decision).finally(onDecided);
    const call = `${tool} ${json(decided.edited_arguments ?? decided.arguments, 0)}`;
    toast(`${decision.approve ? "Approved" : "Rejected"} ${shorten(call, MAX_TOAST_CHARACTERS)}`);
  }

  function edit() {
    const text = h("textarea.mono", { name: "text", rows: 10, spellcheck: "false" }, json(approval.arguments));
    const approve = (values) => {
      const edited = readJson(values.text, "Arguments");
      // The API would take null for no edit, and run the call as it was.
      if (edited === null) throw new Error("Arguments: give a JSON object.");
      return decide({ approve: true, arguments: edited });
    };
    ask(`Edit the call of ${tool}`, "Approve with these", approve, field("Arguments", text));
  }

  function reject() {
    ask(
      `Reject the call of ${tool}`,
      "Reject call",
      (values) => decide({ approve: false, reason: values.reason || null }),
      field("Reason", h("textarea", { name: "reason", rows: 3 }), "Optional. The model is told."),
    );
  }

  return [
    button("Reject", reject),
    button("Edit", edit),
    button("Approve", () => decide({ approve: true }), { class: "primary" }),
  ];
}
