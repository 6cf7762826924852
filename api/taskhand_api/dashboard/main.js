// The frame around every view: the address, the navigation, the theme and the key.

import { acting, get, isAdmin, key, me } from "./lib/api.js";
import { h, render } from "./lib/dom.js";
import { link } from "./lib/links.js";
import { Page, href, repeat } from "./lib/page.js";
import { empty, toast } from "./lib/parts.js";
import { applyTheme, isDark, switchTheme, systemIsDark } from "./lib/theme.js";
import agent from "./views/agent.js";
import agents from "./views/agents.js";
import approvals from "./views/approvals.js";
import batch from "./views/batch.js";
import batches from "./views/batches.js";
import { evals, evaluation } from "./views/evals.js";
import job from "./views/job.js";
import jobs from "./views/jobs/list.js";
import overview from "./views/overview.js";
import { schedule, schedules } from "./views/schedules.js";
import signIn from "./views/sign-in.js";
import tenants from "./views/tenants.js";

// By the address's first part: a title, the view of all, and the view of one.
const SECTIONS = new Map([
  ["", ["Overview", overview]],
  ["jobs", ["Jobs", jobs, job]],
  ["approvals", ["Approvals", approvals]],
  ["batches", ["Batches", batches, batch]],
  ["evals", ["Evals", evals, evaluation]],
  ["schedules", ["Schedules", schedules, schedule]],
  ["agents", ["Agents", agents, agent]],
  ["tenants", ["Tenants", tenants]],
]);

const main = document.querySelector("main");
let visit, shownPath, isSigningIn, pending, isKnown;

function address() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [section, id] = path.split("/");
  return { path, section, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

function begin(path, query) {
  visit?.abort();
  visit = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  main.ariaBusy = "true";
  // Another filter of the same view keeps the focus, and what is on the screen until the answer comes.
  if (path !== shownPath) {
    main.replaceChildren();
    if (shownPath !== undefined) main.focus();
    scrollTo(0, 0);
  }
  shownPath = path;
  drawBar();
  return new Page(main, query, visit.signal);
}

async function open() {
  isSigningIn = false;
  const { path, section, id, query } = address();
  // A link to something of a tenant's that has a name, and not an id.
  if (query.as) {
    history.replaceState(null, "", href(path, { ...query, as: null }));
    return actAs(query.as);
  }
  if (!isKnown && !(await identify(begin(null, {})))) return;
  const [title = "Not found", all, one] = SECTIONS.get(section) ?? [];
  const page = begin(path, query);
  page.title = title;
  const name = id && decoded(id);
  ((id ? name && one : all) ?? notFound)(page, name);
  repeat(isKnown ? countApprovals : reopenOnceKnown, page.signal, 5000);
}

/** False if the user has moved on meanwhile, or must sign in. With no answer, the view will say why. */
async function identify({ signal }) {
  const found = await get("me").catch(() => null);
  if (signal.aborted) return false;
  Object.assign(me, found ?? { key_name: null, tenant: null, scopes: [] });
  isKnown = Boolean(found);
  shownPath = undefined;
  return true;
}

/** Until the API has said what the key may do, every button is disabled. */
const reopenOnceKnown = () => get("me").then(open, () => null);

function actAs(name) {
  acting.set(name);
  isKnown = pending = false;
  open();
}

function stopActing() {
  history.replaceState(null, "", href("tenants"));
  actAs(null);
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return null;
  }
}

function notFound(page) {
  page.show(
    () => true,
    () => empty("There is no such page", link("Go to the overview", "")),
    0,
  );
}

async function countApprovals() {
  const read = (route) => get(route, { limit: 20 }).catch(() => ({ data: [] }));
  const pages = await Promise.all(["approvals", "questions"].map(read));
  const total = pages.flatMap((page) => page.data).length;
  pending = total ? `${total}${pages.some((page) => page.next_cursor) ? "+" : ""}` : null;
  drawBar();
}

function drawBar() {
  const tab = ([section, [title]]) =>
    h(
      "a",
      { href: href(section), "aria-current": section === address().section && "page" },
      title,
      section === "approvals" && pending && h("span.count", pending),
    );
  const onTheme = () => (switchTheme(), drawBar());
  const sections = [...SECTIONS].filter(([section]) => section !== "tenants" || isAdmin());
  render(document.querySelector("#bar nav"), !isSigningIn && sections.map(tab));
  render(
    document.getElementById("session"),
    !isSigningIn && me.tenant && h("span.badge.active", { title: "Tenant" }, me.tenant),
    !isSigningIn && acting.get() && h("button.quiet", { onclick: stopActing }, "Stop acting"),
    h("a.wide", { href: "docs" }, "API"),
    h("button.quiet", { onclick: onTheme }, isDark() ? "Light" : "Dark", h("span.unseen", " theme")),
    !isSigningIn && me.key_name && keyName(),
    key.get() && h("button.quiet", { onclick: signOut }, "Sign out"),
  );
}

function keyName() {
  const scopes = me.scopes.join(", ");
  const title = `Signed in with the key ${me.key_name}, which has: ${scopes}`;
  return h("span.key", { title }, h("span.unseen", "Signed in as "), h("b", me.key_name), !isAdmin() && ` ${scopes}`);
}

function signOut() {
  key.forget();
  askForKey();
}

function askForKey(refusal) {
  if (isSigningIn) return;
  isSigningIn = true;
  const reason = key.get() && refusal;
  key.forget();
  acting.set(null);
  isKnown = false;
  signIn(begin(null, {}), reason, open);
}

addEventListener("hashchange", open);
addEventListener("unauthorized", (event) => askForKey(event.detail));
addEventListener("tenantgone", (event) => acting.get() && (toast(event.detail), stopActing()));
systemIsDark.addEventListener("change", drawBar);
applyTheme();
open();
