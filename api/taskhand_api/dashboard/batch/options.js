// The options of an upload: their fields, and their names in what the API says.

import { h } from "../lib/dom.js";
import { checkbox, field, select } from "../lib/forms.js";

const LABELS = {
  column: "Only this column",
  skip_bad_rows: "Skip the rows that cannot run",
  encoding: "Encoding",
  format: "Format",
  sheet: "Sheet",
  delimiter: "Delimiter",
  quoting: "Quoting",
  decimal: "Decimal mark",
  date_order: "Date order",
  header_row: "Header row",
  first_row: "First row",
  last_row: "Last row",
};
const ENCODINGS = {
  cp1252: "Western European",
  mac_roman: "Western European, Mac",
  cp850: "Western European, DOS",
  cp1250: "Central European",
  cp1257: "Baltic",
  cp1251: "Cyrillic",
  cp1253: "Greek",
  cp1254: "Turkish",
  cp1255: "Hebrew",
  cp1256: "Arabic",
  cp1258: "Vietnamese",
  cp874: "Thai",
  cp932: "Japanese, Shift JIS",
  euc_jp: "Japanese, EUC",
  gb18030: "Chinese, simplified",
  cp950: "Chinese, traditional",
  cp949: "Korean",
  "utf-16-le": "UTF-16 with no mark",
};
const NAMED = new RegExp(`(?:the option )?\`(${Object.keys(LABELS).join("|")})\``, "g");

export const optionsNamedIn = (message) => [...message.matchAll(NAMED)].map(([, name]) => name);

export const withLabels = (message) =>
  message
    .replace("set the option `skip_bad_rows`", "tick `skip_bad_rows`")
    .replace(/set the option `encoding` \(such as .*\)/, "choose its `encoding`")
    .replace(NAMED, (_, name) => `“${LABELS[name]}”`);

const text = (name, placeholder = "detect") => field(LABELS[name], h("input", { name, placeholder }));
const choice = (name, usual, ...options) => field(LABELS[name], select(name, [["", usual], ...options]));

export const columnField = () => text("column", "whole row");
export const skipField = () => checkbox(LABELS.skip_bad_rows, "skip_bad_rows");
export const encodingField = () =>
  choice("encoding", "UTF-8", ...Object.entries(ENCODINGS).map(([name, label]) => [name, `${label} (${name})`]));

export const rarerFields = () => [
  choice("format", "detect", "csv", "tsv", "xlsx", "json", "jsonl"),
  text("sheet"),
  text("delimiter"),
  choice("quoting", "on", ["false", "off"]),
  choice("decimal", "detect", "point", "comma"),
  choice("date_order", "detect", ["dmy", "day first (dmy)"], ["mdy", "month first (mdy)"]),
  ...["header_row", "first_row", "last_row"].map((name) => text(name)),
];
