// Choosing files for a job, and downloading those that it was given or has made.

import { download, getOr, path, upload } from "./api.js";
import { h } from "./dom.js";
import { percent } from "./format.js";
import { button } from "./forms.js";

const UNITS = ["B", "kB", "MB", "GB"];

function size(bytes) {
  const power = Math.min(UNITS.length - 1, Math.floor(Math.log10(bytes || 1) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${UNITS[power]}`;
}

/** One that has been deleted has only its id. */
export const describeFiles = (ids) => Promise.all(ids.map((id) => getOr(path`files/${id}`, { id })));

export function fileLink(file) {
  if (!file.name) return h("p.muted", "It has been deleted.");
  const save = () => download(path`files/${file.id}/content`, file.name);
  const link = button(h("bdi", file.name), save, { class: "link", title: "Download" });
  return h("p.file", link, " ", h("small.muted", size(file.size)));
}

/** The files for the next job. None is uploaded before that is sent, and none twice. */
export class Attachments {
  #page;
  #chosen = [];

  constructor(page) {
    this.#page = page;
  }

  get count() {
    return this.#chosen.length;
  }

  /** Calls `submit` with their ids. They stay chosen if that fails. */
  async send(submit) {
    const sent = this.#chosen;
    for (const one of sent) one.id ??= await this.#upload(one);
    const result = await submit(sent.map(({ id }) => id));
    this.#choose(this.#chosen.filter((one) => !sent.includes(one)));
    return result;
  }

  async #upload(one) {
    const onProgress = (share) => {
      one.share = share;
      this.#page.draw();
    };
    try {
      return (await upload("files", one.file, { name: one.file.name }, { signal: this.#page.signal, onProgress })).id;
    } finally {
      onProgress(null);
    }
  }

  #choose(chosen) {
    this.#chosen = chosen;
    this.#page.draw();
  }

  view() {
    const onchange = ({ currentTarget: input }) => {
      this.#choose([...this.#chosen, ...[...input.files].map((file) => ({ file }))]);
      input.value = "";
    };
    const pick = ({ currentTarget }) => currentTarget.nextElementSibling.click();
    const item = (one) =>
      h(
        "li",
        h("bdi", one.file.name),
        h("small.muted", one.share == null ? size(one.file.size) : percent(one.share)),
        button("Remove", () => this.#choose(this.#chosen.filter((other) => other !== one)), {
          class: "link",
          "aria-label": `Remove ${one.file.name}`,
        }),
      );
    return [
      this.#chosen.length > 0 && h("ul.attached", { "aria-label": "Attached files" }, this.#chosen.map(item)),
      h("button.attach", { type: "button", onclick: pick }, "Attach"),
      h("input", { type: "file", multiple: true, hidden: true, onchange }),
    ];
  }
}
