// Links to the dashboard's own pages.

import { path } from "./api.js";
import { h } from "./dom.js";
import { shortId } from "./format.js";
import { href } from "./page.js";

export const link = (text, route, query) => h("a", { href: href(route, query) }, text);
export const jobLink = (id) => h("a.mono", { href: href(`jobs/${id}`) }, shortId(id));
export const agentLink = (name, text = name) => link(text, path`agents/${name}`);
