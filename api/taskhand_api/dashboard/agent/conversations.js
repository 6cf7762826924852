// The way back to an agent's conversations, the last one spoken in first.

import { fullPage, me, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, gist, shortId } from "../lib/format.js";
import { button } from "../lib/forms.js";
import { href } from "../lib/page.js";
import { card, table, when } from "../lib/parts.js";

const AT_A_TIME = 10;
const FRESH_MS = 30_000; // finding them may mean passing over every row of a batch

export class Conversations {
  #page;
  #name;
  #limit = AT_A_TIME;
  #listed = { data: [] };
  #staleAt = 0;

  constructor(page, name) {
    [this.#page, this.#name] = [page, name];
  }

  expire = () => (this.#staleAt = 0);

  async load() {
    if (performance.now() < this.#staleAt) return;
    this.#staleAt = performance.now() + FRESH_MS;
    const query = { agent: this.#name, tenant: me.tenant ?? "default", turns: "last", limit: this.#limit };
    this.#listed = await fullPage("jobs", query).catch((error) => (this.expire(), Promise.reject(error)));
  }

  view(current) {
    const open = ({ conversation_id: conversation, input }) =>
      h(
        "a",
        {
          href: href(path`agents/${this.#name}`, { conversation }),
          "aria-current": conversation === current && "true",
          onclick: () => scrollTo(0, 0), // on a phone, the chat is far above
        },
        h("bdi", gist(input) || shortId(conversation)),
      );
    const columns = [
      ["Last message", open, "fill"],
      ["Turns", (job) => count(job.turn), "number"],
      ["When", (job) => when(job.created_at), "number"],
    ];
    const more = () => {
      this.#limit += AT_A_TIME;
      this.expire();
      this.#page.refresh();
    };
    const { data, next_cursor } = this.#listed;
    const rows = table(columns, data, (job) => job.conversation_id);
    return data.length > 0 && card("Conversations", rows, next_cursor && button("Show more", more, { class: "quiet" }));
  }
}
