// One batch: its progress, its controls and its results.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, count, dateTime, dollars, duration, isOpen, tokens, took, unconfirmed } from "../lib/format.js";
import { agentLink, crumb, link, otherTenant } from "../lib/links.js";
import { card, facts, figures, heading } from "../lib/parts.js";
import { controls, downloads } from "../batch/controls.js";
import { hindrance, isStalled, nameOf, progress, rowsDone, spent, statusBadge } from "../batch/progress.js";
import { Rows } from "../batch/rows.js";

const TONES = { succeeded: "good", failed: "bad", cancelled: "idle", skipped: "idle", running: "faint" };

export default function batch(page, id) {
  const rows = new Rows(page);
  async function load() {
    const found = await get(path`batches/${id}`);
    await rows.load(found);
    return found;
  }
  page.show(load, (found) => view(page, found, rows), 2000);
}

function view(page, batch, rows) {
  const { id, counts } = batch;
  const name = (page.title = nameOf(batch));
  const jobs = (text, query) => link(text, "jobs", { batch_id: id, ...query });
  const word = (state) => (state === "running" && isStalled(batch) ? "stalled" : state);
  const legend = ([state, some]) => some > 0 && h("span.legend", { class: TONES[state] }, `${count(some)} ${word(state)}`);
  const notRun = ["cancelled", "skipped"].map((state) => counts[state] > 0 && `; ${count(counts[state])} ${state}`);
  return [
    heading([crumb("Batches", "batches"), name, statusBadge(batch)], controls(page, batch)),
    hindrance(batch),
    figures(
      ["Rows done", count(rowsDone(batch)), [`of ${count(batch.total)}`, notRun]],
      ["Failed", count(counts.failed), counts.failed > 0 && jobs("See their jobs", { status: "failed" })],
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
    rows.view(batch),
  ];
}
