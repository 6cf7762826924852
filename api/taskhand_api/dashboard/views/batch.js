// One batch: its progress, its controls and its results.

import { get, path, post, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import {
  NONE,
  count,
  dateTime,
  dollars,
  duration,
  isOpen,
  shortId,
  tokens,
  took,
  unconfirmed,
} from "../lib/format.js";
import { ask, button, field, numberInput, numbers } from "../lib/forms.js";
import { agentLink, link, otherTenant } from "../lib/links.js";
import { href } from "../lib/page.js";
import { badge, card, facts, figures, heading, notice } from "../lib/parts.js";
import { waitTitle } from "../job/standing.js";
import { progress, rowsDone, spent } from "./batches.js";

const TONES = { succeeded: "good", failed: "bad", cancelled: "idle", skipped: "idle", running: "faint" };
const FORMATS = { csv: "CSV", xlsx: "Excel", jsonl: "JSON Lines" };

export default function batch(page, id) {
  page.show(
    () => get(path`batches/${id}`),
    (found) => view(page, found),
    2000,
  );
}

function view(page, batch) {
  const { id, status, counts, pause_reason, waiting_on } = batch;
  const name = (page.title = batch.name ?? shortId(id));
  const jobs = (text, query) => link(text, "jobs", { batch_id: id, ...query });
  const legend = ([state, rows]) =>
    rows > 0 && h("span.legend", { class: TONES[state] }, `${count(rows)} ${state}`);
  return [
    heading([h("a.crumb", { href: href("batches") }, "Batches"), name, badge(status)], controls(page, batch)),
    pause_reason && notice("warn", "Paused", pause_reason.message),
    status === "running" &&
      waiting_on &&
      waiting_on !== "worker" &&
      notice("warn", waitTitle(waiting_on), batch.waiting_reason),
    figures(
      ["Rows done", count(rowsDone(batch)), `of ${count(batch.total)}`],
      ["Failed", count(counts.failed), counts.failed > 0 && jobs("See why", { status: "failed" })],
      isOpen(batch)
        ? ["Time left", duration(batch.remaining_seconds), "at the pace so far"]
        : ["Took", took(batch.created_at, batch.finished_at)],
      [
        "Spent",
        spent(batch),
        batch.budget_usd ? `of a budget of ${dollars(batch.budget_usd)}` : tokens(batch.usage),
      ],
      unconfirmed(batch.usage),
      isOpen(batch) && ["Projected cost", dollars(batch.projected_cost_usd), "for all rows"],
    ),
    card(
      "Progress",
      h(".stack.padded", progress(batch), h(".actions", Object.entries(counts).map(legend))),
      jobs("See its jobs"),
    ),
    h(
      ".grid",
      card(
        "Results",
        h(
          ".stack.padded",
          h("p.muted", "Every row as it stands, in the file's order, with the output beside it."),
          h(".actions", downloads(batch)),
        ),
      ),
      card(
        "Details",
        facts([
          ["Id", h("code.whole", id)],
          ["Tenant", otherTenant(batch)],
          ["Agent", agentLink(batch.agent)],
          ["Version", h("span.mono", batch.agent_version)],
          ["Eval", batch.is_eval && link("See its report", `evals/${id}`)],
          ["Created", dateTime(batch.created_at)],
          ["Columns", batch.columns.join(", ") || NONE],
          ["Notes", batch.notes.join(" ")],
        ]),
      ),
    ),
  ];
}

export const downloads = (batch) =>
  Object.entries(FORMATS).map(([format, label]) =>
    button(label, () => download(batch, format), { disabled: batch.status === "preparing" }),
  );

export function controls(page, batch) {
  const act = (verb, body) => post(path`batches/${batch.id}/${verb}`, body).then(page.refresh);
  function resume() {
    const input = numberInput("budget_usd", { value: batch.budget_usd, placeholder: "none" });
    const budget = field("Budget in USD", input, "It includes what is already spent.");
    ask("Resume this batch", "Resume batch", (values) => act("resume", numbers(values)), budget);
  }
  function cancel() {
    const effect = h("p", "Rows that have ended keep their results.");
    ask("Cancel this batch?", "Cancel batch", () => act("cancel"), effect);
  }
  return [
    batch.counts.failed > 0 &&
      batch.status !== "cancelled" &&
      button("Retry failed rows", () => act("retry")),
    batch.status === "running" && button("Pause", () => act("pause")),
    batch.status === "paused" && button("Resume", resume, { class: "primary" }),
    isOpen(batch) && button("Cancel", cancel),
  ];
}

// A plain link could not send the key.
async function download(batch, format) {
  const response = await request(path`batches/${batch.id}/results`, { query: { format } });
  const url = URL.createObjectURL(await response.blob());
  const stem = batch.name?.replace(/\.[^.]*$/, "") ?? shortId(batch.id);
  h("a", { href: url, download: `${stem}-results.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
