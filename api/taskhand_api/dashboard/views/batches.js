// The list of batches, and uploading a new one.

import { fullPage, list, upload as send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, dollars, shortId } from "../lib/format.js";
import { ask, button, checkbox, field, numberInput, select } from "../lib/forms.js";
import { link, tenantColumn } from "../lib/links.js";
import { go, href } from "../lib/page.js";
import { badge, empty, heading, meter, pager, table, when } from "../lib/parts.js";
import { folded } from "../lib/values.js";

export const rowsDone = ({ total, counts }) => total - counts.pending - counts.running;
export const spent = (batch) => dollars(batch.spent_usd ?? batch.usage.cost_usd);

export function progress(batch) {
  const { succeeded, failed, cancelled, skipped, running } = batch.counts;
  const parts = [
    [succeeded, "good"],
    [failed, "bad"],
    [cancelled + skipped, "idle"],
    [running, "faint"],
  ];
  return meter(`${rowsDone(batch)} of ${batch.total} rows done`, batch.total, ...parts);
}

const address = (batch) => `${batch.is_eval ? "evals" : "batches"}/${batch.id}`;

export const COLUMNS = [
  ["File", (batch) => link(batch.name ?? shortId(batch.id), address(batch)), "fill"],
  ["Agent", (batch) => batch.agent, "wide"],
  ["Status", (batch) => badge(batch.status)],
  ["Progress", progress, "wide"],
  ["Rows", (batch) => `${count(rowsDone(batch))} of ${count(batch.total)}`, "number"],
  ["Failed", (batch) => count(batch.counts.failed), "number wide"],
  ["Cost", spent, "number wide"],
  ["Created", (batch) => when(batch.created_at), "number wide"],
];

export default function batches(page) {
  const { cursor } = page.query;
  const nothing = empty(
    "No batches yet",
    "Upload a CSV, Excel or JSON Lines file to run an agent on each of its rows.",
  );
  const columns = (found) => COLUMNS.toSpliced(1, 0, ...tenantColumn(found));
  const view = (listed) => [
    heading("Batches", button("Upload a file", upload, { class: "primary" })),
    h(".card", listed.data.length ? table(columns(listed.data), listed.data) : nothing),
    pager(listed, (next) => href("batches", { cursor: next }), cursor),
  ];
  page.show(() => fullPage("batches", { cursor, limit: 50 }), view);
}

async function upload() {
  const agents = await list("agents");
  async function submit({ file, ...options }) {
    const batch = await send("batches", file, { ...options, name: file.name });
    go(`batches/${batch.id}`);
  }
  const text = (name, placeholder = "detect") => h("input", { name, placeholder });
  const choice = (name, ...options) => select(name, [["", "detect"], ...options]);
  ask(
    "Run an agent on a file",
    "Start batch",
    submit,
    field(
      "File",
      h("input", { type: "file", name: "file", required: true }),
      "CSV, TSV, Excel, JSON or JSON Lines.",
    ),
    field(
      "Agent",
      select("agent", [["", "Choose…"], ...agents.map((agent) => agent.name)], null, { required: true }),
    ),
    h(
      ".filters",
      field("Budget in USD", numberInput("budget_usd", { placeholder: "none" })),
      field("Pause after rows", numberInput("sample", { step: 1, min: 1, placeholder: "run all" })),
      field("Only this column", text("column", "whole row")),
    ),
    checkbox("Skip the rows that do not fit the agent's input", "skip_bad_rows"),
    folded(
      "How to read the file",
      h(
        ".filters",
        field("Format", choice("format", "csv", "tsv", "xlsx", "json", "jsonl")),
        field("Sheet", text("sheet")),
        field("Encoding", text("encoding", "UTF-8")),
        field("Delimiter", text("delimiter")),
        field("Quoting", choice("quoting", ["false", "off"])),
        field("Decimal mark", choice("decimal", "point", "comma")),
        field("Date order", choice("date_order", "dmy", "mdy")),
        field("Header row", text("header_row")),
        field("First row", text("first_row")),
        field("Last row", text("last_row")),
      ),
    ),
  );
}
