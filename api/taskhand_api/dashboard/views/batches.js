// The list of batches.

import { fullPage } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button } from "../lib/forms.js";
import { tenantColumn } from "../lib/links.js";
import { href } from "../lib/page.js";
import { empty, heading, pager, table } from "../lib/parts.js";
import { needing } from "../lib/rights.js";
import { COLUMNS } from "../batch/progress.js";
import { uploadDialog } from "../batch/upload.js";

export default function batches(page) {
  const { cursor } = page.query;
  const nothing = empty(
    "No batches yet",
    "Upload a CSV, Excel or JSON Lines file to run an agent on each of its rows.",
  );
  const columns = (found) => COLUMNS.toSpliced(1, 0, ...tenantColumn(found));
  const view = (listed) => [
    heading("Batches", needing("submit", button("Upload a file", uploadDialog, { class: "primary" }))),
    h(".card", listed.data.length ? table(columns(listed.data), listed.data) : nothing),
    pager(listed, (next) => href("batches", { cursor: next }), cursor),
  ];
  page.show(() => fullPage("batches", { cursor, limit: 50 }), view);
}
