// Links to the dashboard's own pages.

import { me, path } from "./api.js";
import { h } from "./dom.js";
import { shortId } from "./format.js";
import { href } from "./page.js";

export const link = (text, route, query) => h("a", { href: href(route, query) }, text);
export const buttonLink = (text, route, query) => h("a.button", { href: href(route, query) }, text);
export const crumb = (text, route) => h("a.crumb", { href: href(route) }, text);

/** The tenant of a job, a batch or a schedule, if the operator is looking at another's. */
export const otherTenant = ({ tenant }) => (me.tenant || tenant === "default" ? null : tenant);

/** A table's columns, with the tenant as the second if any of its items needs it. */
export const withTenant = (columns, items) =>
  items.some(otherTenant) ? columns.toSpliced(1, 0, ["Tenant", (one) => one.tenant, "wide"]) : columns;

export const scheduleLink = (name, owner) => link(name, path`schedules/${name}`, { as: otherTenant(owner) });
export const jobLink = (id) => h("a.mono", { href: href(`jobs/${id}`) }, shortId(id));
export const agentLink = (name, text = name) => link(text, path`agents/${name}`);
