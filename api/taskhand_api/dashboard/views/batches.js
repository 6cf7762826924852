// The list of batches.

import { h } from "../lib/dom.js";
import { button } from "../lib/forms.js";
import { withTenant } from "../lib/links.js";
import { empty, heading, table } from "../lib/parts.js";
import { needing } from "../lib/rights.js";
import { COLUMNS } from "../batch/progress.js";
import { uploadDialog } from "../batch/upload.js";

export default function batches(page) {
  const nothing = empty(
    "No batches yet",
    "Upload a CSV, Excel or JSON Lines file to run an agent on each of its rows.",
  );
  page.showList("batches", (found) => [
    heading("Batches", needing("submit", button("Upload a file", uploadDialog, { class: "primary" }))),
    h(".card", found.length ? table(withTenant(COLUMNS, found), found) : nothing),
  ]);
}
