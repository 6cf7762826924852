// The operator's customers: their terms, their spend, their keys, and acting as one.

import { change, download, getOr, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, count, dollars } from "../lib/format.js";
import { ask, button, checkbox, dialog, field, numberInput } from "../lib/forms.js";
import { buttonLink, link } from "../lib/links.js";
import { badge, heading, table, toast } from "../lib/parts.js";

export default function tenants(page) {
  const controls = (tenant) =>
    tenant.status === "active" && [
      buttonLink("Act as", "", { as: tenant.name }),
      button("Edit", () => edit(page, tenant)),
      button("New key", () => newKey(tenant)),
      button("Secrets", () => secrets(page, tenant)),
      button("Erase", () => erase(page, tenant), { disabled: tenant.name === "default" }),
    ];
  const columns = [
    ["Tenant", (one) => link(one.name, "jobs", { tenant: one.name }), "fill"],
    ["Weight", (one) => count(one.weight), "number wide"],
    ["Most running", (one) => (one.max_running ? count(one.max_running) : NONE), "number wide"],
    ["Monthly budget", (one) => dollars(one.monthly_budget_usd), "number wide"],
    ["Spent this month", (one) => dollars(one.spent_usd), "number"],
    [h("span.unseen", "Actions"), (one) => h(".actions.in-row", controls(one) || badge(one.status))],
  ];
  const view = (found) => [
    heading(
      "Tenants",
      button("Export usage", exportUsage),
      button("New tenant", () => edit(page), { class: "primary" }),
    ),
    h(".card.two-line", table(columns, found, (one) => one.name)),
  ];
  page.showList("tenants", view, ["First", "Next"]);
}

function edit(page, tenant) {
  async function save({ name = tenant.name, webhook_url, ...given }) {
    if (!tenant) await requireUnused(name.trim());
    // An empty field lifts a limit, and leaves a new tenant its defaults.
    const kept = Object.entries(given).filter(([, text]) => text || tenant);
    const terms = Object.fromEntries(kept.map(([term, text]) => [term, text ? Number(text) : null]));
    // Only its origin is shown, so it is sent only if it was changed.
    if (webhook_url !== (tenant?.webhook_url ?? "")) terms.webhook_url = webhook_url || null;
    await change("PUT", path`tenants/${name.trim()}`, terms);
    page.refresh();
  }
  const term = (label, name, attributes) =>
    field(label, numberInput(name, { value: tenant?.[name], ...attributes }));
  ask(
    tenant ? `Edit ${tenant.name}` : "New tenant",
    "Save",
    save,
    !tenant && field("Name", h("input", { name: "name", required: true }), "Letters, digits and _.@-"),
    h(
      ".filters",
      term("Weight", "weight", { placeholder: 1, required: Boolean(tenant) }),
      term("Most running", "max_running", { step: 1, min: 1, placeholder: "no limit" }),
      term("Monthly budget in USD", "monthly_budget_usd", { placeholder: "no limit" }),
    ),
    field(
      "Webhook URL",
      h("input", { type: "url", name: "webhook_url", value: tenant?.webhook_url ?? "" }),
      "Is called at 80% of the monthly budget",
    ),
  );
}

/** The API would change the terms of the tenant that has the name. */
async function requireUnused(name) {
  const found = await getOr(path`tenants/${name}`, null);
  const message = `There is already a tenant ${name}. Choose another name, or edit that one.`;
  if (found) throw Object.assign(new Error(message), { errors: [{ field: "name", message }] });
}

function secrets(page, tenant) {
  const address = (name) => path`tenants/${tenant.name}/secrets/${name}`;
  async function save({ name, value }) {
    await change("PUT", address(name.trim()), { value });
    toast(`Saved ${name}.`);
    page.refresh();
  }
  function stored(name) {
    async function remove() {
      await change("DELETE", address(name));
      row.remove();
      page.refresh();
    }
    const confirm = () => ask(`Delete ${name}?`, "Delete secret", remove, h("p", "Jobs lose it at once."));
    const row = h(".actions", h("code", name), button("Delete", confirm));
    return row;
  }
  ask(
    `Secrets of ${tenant.name}`,
    "Save secret",
    save,
    field("Name", h("input", { name: "name", required: true, autocomplete: "off" }), "Such as CRM_TOKEN"),
    field(
      "Value",
      h("input", { type: "password", name: "value", required: true, autocomplete: "new-password" }),
      "It cannot be shown again",
    ),
    tenant.secrets.map(stored),
  );
}

function newKey(tenant) {
  async function make({ name, approves }) {
    const scopes = ["submit", "read", ...(approves ? ["approve"] : [])];
    const { key } = await post("keys", { name: name.trim(), tenant: tenant.name, scopes });
    dialog(`The key ${name}`, h(".stack", h("pre.whole", key), h("p", "It cannot be shown again.")));
  }
  const name = h("input", { name: "name", required: true });
  const approves = checkbox("It may also decide approvals", "approves");
  ask(`New key for ${tenant.name}`, "Make key", make, field("Name", name), approves);
}

function erase(page, { name }) {
  async function work(values) {
    if (values.name !== name) throw new Error(`Type ${name} to erase it.`);
    const { status } = await change("DELETE", path`tenants/${name}`);
    toast(status === 202 ? `The workers go on erasing ${name}.` : `Erased ${name}.`);
    page.refresh();
  }
  ask(
    `Erase ${name}?`,
    "Erase tenant",
    work,
    h("p", "Its keys are revoked, and its jobs, conversations, memory and files go for good. Its usage stays."),
    field("Its name, to confirm", h("input", { name: "name", required: true, autocomplete: "off" })),
  );
}

function exportUsage() {
  function save({ since, until }) {
    const query = { group_by: ["tenant", "agent", "model"], since, until, format: "csv" };
    return download("usage", `usage-${since}-to-${until}.csv`, query);
  }
  const today = new Date().toISOString().slice(0, 10);
  const day = (label, name, value) => field(label, h("input", { type: "date", name, value, required: true }));
  ask(
    "Export usage",
    "Download CSV",
    save,
    h("p", "By tenant, agent and model. Days are in UTC, and both are included."),
    h(".filters", day("From", "since", `${today.slice(0, 8)}01`), day("To", "until", today)),
  );
}
