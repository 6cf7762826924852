// The dialog that starts a batch. The API reads the file first, and nothing runs until that has been seen.

import { list, upload } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { button, clearErrors, dialog, errorLine, field, form, numberInput, select, showError } from "../lib/forms.js";
import { go } from "../lib/page.js";
import { toast } from "../lib/parts.js";
import { folded } from "../lib/values.js";
import { columnField, encodingField, optionsNamedIn, rarerFields, skipField, withLabels } from "./options.js";
import { preview } from "./preview.js";
import { addressOf } from "./progress.js";

const TYPING_MS = 400;
const NOT_READING = ["budget_usd", "sample"];

export async function uploadDialog() {
  /** The preview of the file with the options as they stand. */
  let read;
  /** The request under way, as { isStart, share, control }. */
  let sending;
  let timer;

  const inputs = fields(await list("agents"));
  const [findings, footer] = [h(".stack.findings"), h("footer.actions")];
  const body = form(".stack", proceed, inputs, errorLine(), findings, footer);
  const element = dialog("Run an agent on a file", body, "broad");
  const values = () => Object.fromEntries(new FormData(body));
  const canRun = () => read && (!read.bad_rows || (values().skip_bad_rows && read.bad_rows < read.total));

  function draw() {
    inputs.inert = sending?.isStart ?? false;
    render(findings, read && preview(read, values().skip_bad_rows));
    const label = !canRun() ? (read ? "Check again" : "Check the file") : read.earlier ? "Attach to that batch" : "Start batch";
    const again = canRun() && read.earlier && button("Run it again", start, { "data-key": "again" });
    const onclick = (event) => event.detail < 2; // or a double click on Check would start it unseen
    render(footer, sending && progress(sending), again, h("button.primary", { onclick }, label));
  }

  function proceed() {
    if (sending) return;
    if (!canRun()) check();
    else if (read.earlier) go(addressOf(read.earlier));
    else start();
  }

  async function check() {
    clearTimeout(timer);
    const { file, agent, budget_usd, sample, ...options } = values();
    if (!file.name || !agent) return;
    read = null;
    await send("batches/preview", file, { agent, ...options }, (answer) => {
      read = answer;
      answer.errors.forEach(({ message }) => reveal(message));
    });
  }

  function start() {
    const { file, ...options } = values();
    return sending || send("batches", file, options, (batch) => go(addressOf(batch)));
  }

  async function send(route, file, options, onAnswer) {
    stop();
    clearErrors(body);
    const own = (sending = { isStart: route === "batches", share: 0, control: new AbortController() });
    const onProgress = (share) => ((own.share = share), draw());
    draw();
    try {
      const answer = await upload(route, file, { ...options, name: file.name }, { signal: own.control.signal, onProgress });
      sending = null;
      onAnswer(answer);
      draw();
    } catch (error) {
      if (!own.control.signal.aborted) fail(error);
    }
  }

  function fail({ code, message, errors }) {
    sending = null;
    if (code === "file_changed") [read, body.elements.file.value, errors] = [null, "", [{ field: "file", message }]];
    draw();
    showError(body, { message: withLabels(message), errors });
    reveal(message);
  }

  /** Point at the options that a message names. */
  function reveal(message) {
    for (const control of optionsNamedIn(message).map((name) => body.elements[name])) {
      control.ariaInvalid = "true";
      control.closest("details")?.setAttribute("open", "");
    }
  }

  function stop() {
    clearTimeout(timer);
    sending?.control.abort();
    sending = null;
  }

  body.addEventListener("input", ({ target }) => {
    if (NOT_READING.includes(target.name)) return;
    stop();
    read = null;
    draw();
    timer = setTimeout(check, target.type === "text" ? TYPING_MS : 0);
  });
  element.addEventListener("close", () => {
    if (sending?.isStart) toast("The upload was stopped.");
    stop();
  });
  draw();
  body.elements.file.focus();
}

function fields(agents) {
  const names = [["", "Choose…"], ...agents.map((agent) => agent.name)];
  return h(
    ".stack",
    field("File", h("input", { type: "file", name: "file", required: true }), "CSV, TSV, Excel, JSON or JSON Lines."),
    h(".filters", field("Agent", select("agent", names, null, { required: true })), columnField(), encodingField()),
    h(
      ".filters",
      field("Budget in USD", numberInput("budget_usd", { placeholder: "none" })),
      field("Pause after rows", numberInput("sample", { step: 1, min: 1, placeholder: "run all" })),
    ),
    skipField(),
    folded("How to read the file", h(".filters", rarerFields())),
  );
}

function progress({ isStart, share }) {
  const text = share < 1 ? `Uploading: ${Math.floor(100 * share)}%` : isStart ? "Storing the rows…" : "Reading the rows…";
  return h("label.sending", h("progress", { value: share < 1 && share }), text);
}
