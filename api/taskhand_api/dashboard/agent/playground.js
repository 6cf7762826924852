// Running an agent by hand: a chat if it takes text, and a form if its input is typed.

import { path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Attachments } from "../lib/files.js";
import { button, composer, errorLine, form } from "../lib/forms.js";
import { card, empty, toast } from "../lib/parts.js";
import { needing } from "../lib/rights.js";
import { schemaFields } from "../lib/schema-form.js";
import { Anchor } from "./anchor.js";
import { Turns } from "./turns.js";

export class Playground {
  #page;
  #name;
  #onChange;
  #turns;
  #files;
  #anchor;

  constructor(page, name, onChange) {
    [this.#page, this.#name, this.#onChange] = [page, name, onChange];
    this.#files = new Attachments(page);
    this.#anchor = new Anchor(page);
    this.#turns = page.query.conversation && new Turns(page, page.query.conversation);
  }

  get conversation() {
    return this.#turns?.conversation;
  }

  load() {
    return this.#turns?.load();
  }

  view(agent) {
    return agent.input_schema ? this.#form(agent.input_schema) : this.#chat();
  }

  /** The address names the conversation, so that a reload keeps it. */
  #enter(conversation) {
    if (conversation !== this.conversation) {
      this.#turns?.stop();
      this.#turns = conversation && new Turns(this.#page, conversation);
    }
    if (this.#page.signal.aborted) return;
    this.#page.replaceAddress(path`agents/${this.#name}`, { conversation });
    this.#page.draw();
    this.#page.refresh();
  }

  /** `request` has the job's `input`, and any more of its fields. */
  async #submit(request) {
    const { conversation } = this;
    const job = await this.#files.send((files) =>
      post("jobs", {
        agent: this.#name,
        conversation_id: conversation,
        metadata: { source: "playground" },
        files,
        ...request,
      }),
    );
    this.#onChange();
    if (conversation === this.conversation) this.#enter(job.conversation_id);
    return job;
  }

  #chat() {
    this.#anchor.hold();
    const send = async (input, element) => {
      const known = this.#turns?.jobs ?? [];
      const job = await this.#submit({ input });
      if (known.some(({ id, finished_at }) => id === job.id && finished_at))
        toast("That message had arrived the first time, so it was not sent again.");
      element.parentElement?.querySelector(".chat").scrollTo(0, 0); // which is its end
    };
    const turns = this.#turns?.jobs.length
      ? this.#turns.view()
      : empty("Say something to start", "Each message is a real job, and the agent remembers the conversation.");
    const body = [
      h(".chat", { role: "log", "aria-label": "Conversation", tabindex: 0 }, turns),
      needing("submit", composer("Message", `Message ${this.#name}`, send, this.#files)),
    ];
    return card("Playground", body, this.#turns && button("New chat", () => this.#enter(), { class: "quiet" }));
  }

  #form(schema) {
    const { fields, read } = schemaFields(schema);
    const run = (values) => {
      this.#enter(); // the last result must not pass for this one's
      return this.#submit({ input: read(values) });
    };
    const actions = h(".actions", h("button.primary", "Run"), this.#files.view());
    const inputs = form(".stack.padded", run, fields, errorLine(), actions);
    return [
      card("Playground", needing("submit", inputs)),
      this.#turns?.jobs.length > 0 && card("Result", this.#turns.view()),
    ];
  }
}
