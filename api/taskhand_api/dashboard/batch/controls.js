// What can be done with a batch or an eval.

import { change, download, me, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dollars, isOpen, plural, shortId } from "../lib/format.js";
import { ask, button, checkbox, field, numberInput, numbers } from "../lib/forms.js";
import { go } from "../lib/page.js";
import { toast } from "../lib/parts.js";
import { needing } from "../lib/rights.js";
import { nameOf } from "./progress.js";

const FORMATS = { csv: "CSV", xlsx: "Excel", jsonl: "JSON Lines" };

export function controls(page, batch) {
  const { id, status, counts, pause_reason } = batch;
  const [noun, row] = batch.is_eval ? ["eval", "run"] : ["batch", "row"];
  const act = (verb, body) => post(path`batches/${id}/${verb}`, body).finally(page.refresh);
  const budget = (required) =>
    field(
      "Budget in USD",
      numberInput("budget_usd", { value: batch.budget_usd, placeholder: !required && "none", required }),
      `It includes the ${dollars(batch.spent_usd ?? 0)} already spent.`,
    );

  function resume(isRetry) {
    async function submit({ retry, ...values }) {
      await act("resume", numbers(values));
      if (retry) await act("retry");
    }
    const streak = pause_reason?.code === "failures" && ` Those that failed one after another get a second try.`;
    ask(
      `Resume this ${noun}`,
      `Resume ${noun}`,
      submit,
      h("p", counts.pending > 0 && `The ${plural(counts.pending, `pending ${row}`)} will run.`, streak),
      budget(false),
      counts.failed > 0 && checkbox(`Retry the ${plural(counts.failed, `failed ${row}`)} too`, "retry", isRetry),
    );
  }

  function setBudget() {
    const submit = (values) => change("PATCH", path`batches/${id}`, numbers(values)).then(page.refresh);
    ask(`The budget of this ${noun}`, "Set budget", submit, budget(true));
  }

  function cancel() {
    ask(`Cancel this ${noun}?`, `Cancel ${noun}`, () => act("cancel"), h("p", "What has ended keeps its result."));
  }

  function remove() {
    async function submit() {
      await change("DELETE", path`batches/${id}`);
      toast(`Deleted ${nameOf(batch)}.`);
      go(batch.is_eval ? "evals" : "batches");
    }
    const effect = h("p", "Its rows and results go for good. Its jobs stay until they are pruned.");
    ask(`Delete this ${noun}?`, `Delete ${noun}`, submit, effect);
  }

  // Only a sample's rows can run again while the rest stay paused.
  const retry = () => (status === "paused" && pause_reason.code !== "sample" ? resume(true) : act("retry"));
  const isTenant = me.tenant && me.tenant !== "default";
  const keyed = (label, work, attributes) => button(label, work, { "data-key": label, ...attributes });
  return [
    needing(
      "submit",
      counts.failed > 0 && status !== "cancelled" && keyed(`Retry failed ${row}s`, retry),
      ["running", "paused"].includes(status) && keyed("Budget", setBudget),
      status === "running" && keyed("Pause", () => act("pause")),
      status === "paused" && keyed("Resume", () => resume(false), { class: "primary" }),
      ["running", "paused"].includes(status) && keyed("Cancel", cancel),
    ),
    needing(isTenant ? "submit" : "admin", !isOpen(batch) && keyed("Delete", remove)),
  ];
}

export const downloads = (batch) =>
  Object.entries(FORMATS).map(([format, label]) => {
    const isTabbed = format === "csv" && batch.delimiter === "\t";
    const name = `${batch.name?.replace(/\.[^.]*$/, "") ?? shortId(batch.id)}-results.${isTabbed ? "tsv" : format}`;
    const save = () => download(path`batches/${batch.id}/results`, name, { format });
    return button(isTabbed ? "TSV" : label, save, { disabled: batch.status === "preparing" });
  });
