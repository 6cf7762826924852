// A batch's rows on its page: those that failed or were skipped, and the results.

import { fullPage, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, gist } from "../lib/format.js";
import { button } from "../lib/forms.js";
import { jobLink } from "../lib/links.js";
import { card, table } from "../lib/parts.js";
import { prose } from "../lib/values.js";
import { withLabels } from "./options.js";

const AT_A_TIME = 50;
const MAX_SHOWN = 1000;

const ROW = ["Row", (one) => one.row, "number"];
const INPUT = ["Input", (one) => h("bdi", gist(one.input ?? one.cells))];
const JOB = ["Job", (one) => one.job_id && jobLink(one.job_id), "wide terse"];
const failure = ({ error }) => [h("code", error?.code), " ", error?.message];
const skipping = ({ error }) => withLabels(error.message.replace(/^row \d+[,:] /, ""));
const LISTS = {
  failed: { title: "Failed rows", columns: [ROW, INPUT, ["Reason", failure, "long"], JOB] },
  skipped: { title: "Skipped rows", columns: [ROW, INPUT, ["Reason", skipping, "long"]] },
  succeeded: { title: "Succeeded rows", columns: [ROW, INPUT, ["Output", (one) => prose(one.output), "long"], JOB] },
};

export class Rows {
  #page;
  #lists;

  constructor(page, statuses = Object.keys(LISTS)) {
    this.#page = page;
    this.#lists = statuses.map((status) => ({ status, ...LISTS[status], limit: AT_A_TIME, data: [] }));
  }

  /** A list is read again only when its count has changed. */
  load({ id, status: standing, counts }) {
    const read = async (list) => {
      const { status, limit } = list;
      const version = [standing, counts[status], limit].join();
      if (version === list.version) return;
      list.data = counts[status] ? (await fullPage(path`batches/${id}/rows`, { status, limit })).data : [];
      list.version = version;
    };
    return Promise.all(this.#lists.map(read));
  }

  view({ counts }) {
    return this.#lists.map((list) => {
      const { status, title, columns, data, limit } = list;
      const more = () => {
        list.limit = Math.min(MAX_SHOWN, 2 * limit);
        this.#page.refresh();
      };
      const rest = counts[status] > data.length && [
        h("span.muted", `The first ${count(data.length)} of ${count(counts[status])}; a download has all.`),
        limit < MAX_SHOWN && button("Show more", more, { class: "quiet" }),
      ];
      // An eval skips a row once for each variant.
      const shown = data.filter((one, index) => status !== "skipped" || one.row !== data[index - 1]?.row);
      return data.length > 0 && card(title, rowTable(title, columns, shown, (one) => one.position), rest);
    });
  }
}

/** Its cells wrap, and it scrolls within itself, by the keyboard too. */
export const rowTable = (label, ...rest) => h(".rows", { role: "group", "aria-label": label, tabindex: 0 }, table(...rest));
