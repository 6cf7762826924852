// A file as it will be read: its first rows, those that cannot run, and whether it was run before.

import { each, h } from "../lib/dom.js";
import { asText, count, json, plural, shorten } from "../lib/format.js";
import { notice, when } from "../lib/parts.js";
import { withLabels } from "./options.js";
import { rowsDone } from "./progress.js";
import { rowTable } from "./rows.js";

const MAX_FIELDS = 30;
const MAX_CELL = 200;
const DELIMITERS = { ",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars" };

export function preview({ format, delimiter, total, notes, rows, bad_rows, errors, earlier }, isSkipping) {
  const kind = `${format.toUpperCase()}${delimiter ? ` with ${DELIMITERS[delimiter]}` : ""}`;
  const good = rows.filter(({ input }) => input !== null);
  return [
    h("p", h("b", plural(total, "row")), ` of ${kind}.`, good.length > 0 && " The agent gets the first ones like this:"),
    good.length > 0 && firstRows(good),
    each("p.muted", notes.map(withLabels)),
    bad_rows > 0 && badRows(errors, bad_rows, adviceOn(bad_rows < total, isSkipping)),
    earlier &&
      notice("warn", "This file has been run before", [
        ["That batch began ", when(earlier.created_at), ` and is ${earlier.status}, `],
        `with ${count(rowsDone(earlier))} of ${plural(earlier.total, "row")} done. `,
        "Attach to see it and go on with it, and no row is paid for twice.",
      ]),
  ];
}

function firstRows(rows) {
  const fieldsOf = ({ input }) => (input.constructor === Object ? input : { Input: input });
  const names = [...new Set(rows.flatMap((row) => Object.keys(fieldsOf(row))))].slice(0, MAX_FIELDS);
  function cell(value) {
    const text = typeof value === "object" ? json(value, 0) : asText(value);
    return value !== undefined && h("bdi", shorten(text, MAX_CELL));
  }
  const columns = [["Row", (one) => one.row, "number"], ...names.map((name) => [name, (one) => cell(fieldsOf(one)[name])])];
  return rowTable("First rows", columns, rows, (one) => one.row);
}

function adviceOn(canSkip, isSkipping) {
  if (!canSkip) return "Correct the file.";
  return isSkipping ? "The others will." : withLabels("Correct the file, or tick `skip_bad_rows`.");
}

function badRows(errors, total, advice) {
  const columns = [
    ["Row", (one) => one.row, "number"],
    ["Column", (one) => one.column],
    ["Reason", (one) => withLabels(one.message)],
  ];
  const listed = total > errors.length && ` These are the first ${errors.length}.`;
  return [
    h("p", { role: "status" }, h("b.bad-rows", `${plural(total, "row")} cannot run.`), listed, ` ${advice}`),
    rowTable("Rows that cannot run", columns, errors, (one) => one.row),
  ];
}
