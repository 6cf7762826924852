// The frame around every view: the address, the navigation, the theme and the key.

import { get, key } from "./lib/api.js";
import { h, render } from "./lib/dom.js";
import { link } from "./lib/links.js";
import { Page, href, repeat } from "./lib/page.js";
import { empty } from "./lib/parts.js";
import { applyTheme, isDark, switchTheme, systemIsDark } from "./lib/theme.js";
import agent from "./views/agent.js";
import agents from "./views/agents.js";
import approvals from "./views/approvals.js";
import batch from "./views/batch.js";
import batches from "./views/batches.js";
import job from "./views/job.js";
import jobs from "./views/jobs.js";
import overview from "./views/overview.js";
import { schedule, schedules } from "./views/schedules.js";
import signIn from "./views/sign-in.js";

// By the address's first part: a title, the view of all, and the view of one.
const SECTIONS = new Map([
  ["", ["Overview", overview]],
  ["jobs", ["Jobs", jobs, job]],
  ["approvals", ["Approvals", approvals]],
  ["batches", ["Batches", batches, batch]],
  ["schedules", ["Schedules", schedules, schedule]],
  ["agents", ["Agents", agents, agent]],
]);

const main = document.querySelector("main");
let visit, shownPath, isSigningIn, pending;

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

function open() {
  isSigningIn = false;
  const { path, section, id, query } = address();
  const [title = "Not found", all, one] = SECTIONS.get(section) ?? [];
  const page = begin(path, query);
  page.title = title;
  const name = id && decoded(id);
  ((id ? name && one : all) ?? notFound)(page, name);
  repeat(countApprovals, page.signal, 5000);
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
  render(document.querySelector("#bar nav"), !isSigningIn && [...SECTIONS].map(tab));
  render(
    document.getElementById("session"),
    h("a.wide", { href: "docs" }, "API"),
    h("button.quiet", { onclick: onTheme }, isDark() ? "Light" : "Dark", h("span.unseen", " theme")),
    key.get() && h("button.quiet", { onclick: signOut }, "Sign out"),
  );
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
  signIn(begin(null, {}), reason, open);
}

addEventListener("hashchange", open);
addEventListener("unauthorized", (event) => askForKey(event.detail));
systemIsDark.addEventListener("change", drawBar);
applyTheme();
open();
