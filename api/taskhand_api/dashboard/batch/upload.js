// The dialog that starts a batch. The API reads the file first, and nothing runs until that has been seen.

import { list, upload } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { button, clearErrors, dialog, errorLine, field, form, numberInput, select, showError } from "../lib/forms.js";
import { link } from "../lib/links.js";
import { go } from "../lib/page.js";
import { toast } from "../lib/parts.js";
import { folded } from "../lib/values.js";
import { columnField, encodingField, optionsNamedIn, rarerFields, skipField, withLabels } from "./options.js";
import { preview } from "./preview.js";
import { addressOf } from "./progress.js";

const TYPING_MS = 400;
const PREPARING_MS = 500;
const NOT_READING = ["budget_usd", "sample"];

export async function uploadDialog() {
  /** The preview of the file with the options as they stand. */
  let read;
  /** The request under way, as { isStart, share, control }. */
  let sending;
  /** The last start that got no answer, as { agent, name }. */
  let unanswered;
  let timer;

  const [agents, [newest]] = await Promise.all([list("agents"), list("batches", {}, 1)]);
  const after = newest?.id ?? "";
  const inputs = fields(agents);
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
    if (sending) return;
    const { file, budget_usd, sample, ...options } = values();
    unanswered = { agent: options.agent, name: file.name };
    function show(batch) {
      unanswered = null;
      const remark = sample ? " If it began as a full run, it will not pause." : "";
      if (batch.attached) toast(`That upload had arrived the first time, so it was not run again.${remark}`);
      go(addressOf(batch));
    }
    // After a lost answer, other limits mean the same batch. Once that is listed, a new dialog means another.
    return send("batches", file, { ...options, budget_usd, sample }, show, { ...options, after });
  }

  async function send(route, file, options, onAnswer, identity) {
    stop();
    clearErrors(body);
    const own = (sending = { isStart: route === "batches", share: 0, control: new AbortController() });
    const onProgress = (share) => ((own.share = share), draw());
    draw();
    try {
      const { signal } = own.control;
      const answer = await upload(route, file, { ...options, name: file.name }, { signal, onProgress, identity });
      sending = null;
      onAnswer(answer);
      draw();
    } catch (error) {
      if (!own.control.signal.aborted) fail(error);
    }
  }

  function fail({ code, message, errors, status }) {
    if (sending?.isStart && status < 500) unanswered = null; // a refusal is an answer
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
    stop();
    if (unanswered) tellOutcome(unanswered, after);
  });
  draw();
  body.elements.file.focus();
}

/** Hanging up stops only what the API has not yet accepted, so ask it. Ids are in the order of time. */
async function tellOutcome({ agent, name }, after) {
  const listed = await list("batches", { agent }, 50).catch(() => null);
  if (!listed) return toast("The batch may have begun. Look for it in ", link("the list", "batches"), ".");
  const batch = listed.find((one) => one.id > after && one.name === name);
  if (!batch) toast("The upload was stopped.");
  else if (batch.status === "preparing") setTimeout(tellOutcome, PREPARING_MS, { agent, name }, after);
  else toast("The batch had already begun. ", link("Open it", addressOf(batch)), " to follow or cancel it.");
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
