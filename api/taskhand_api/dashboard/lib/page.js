// One visit to one address: what a view draws on, and how it stays fresh until the user leaves.

import { fullPage, queryString } from "./api.js";
import { h, render } from "./dom.js";
import { empty, notice, withCode } from "./parts.js";

export const PAGE_SIZE = 50;
const REFRESH_MS = 3000;

export const href = (route, query) => `#/${route}${queryString(query)}`;

export function go(route, query) {
  location.hash = href(route, query);
}

/**
 * Run `work` now and then again after each pause, while the tab is visible. The function that it gives
 * asks for a run at once. Runs never overlap, and slow ones are spaced out.
 */
export function repeat(work, signal, pauseMs = REFRESH_MS) {
  let timer, isRunning, isWanted;
  async function run() {
    clearTimeout(timer);
    isWanted = isRunning;
    if (isRunning || signal.aborted || document.hidden) return;
    isRunning = true;
    const began = performance.now();
    await work();
    const took = performance.now() - began;
    isRunning = false;
    if (isWanted || pauseMs) timer = setTimeout(run, isWanted ? took : Math.max(pauseMs, 5 * took));
  }
  document.addEventListener("visibilitychange", run, { signal });
  run();
  return run;
}

export class Page {
  #main;
  #data;
  #error;
  #view;
  #isDrawWanted;
  #restUntil = 0;
  #address = location.hash;

  constructor(main, query, signal) {
    Object.assign(this, { query, signal });
    this.#main = main;
  }

  set title(text) {
    document.title = `${text} · taskhand`;
  }

  /** Unless the user has left, which the address shows a moment before `signal` does. */
  replaceAddress(route, query) {
    if (location.hash !== this.#address) return;
    history.replaceState(null, "", href(route, query));
    this.#address = location.hash;
  }

  /** Draw `view(await load())`, and keep doing so. If a load fails, the last good one stays in sight. */
  show(load, view, pauseMs) {
    this.#view = view;
    const reload = async () => {
      try {
        [this.#data, this.#error] = [await load(), null];
      } catch (error) {
        this.#error = error;
      }
      this.draw();
    };
    this.refresh = repeat(reload, this.signal, pauseMs);
  }

  /** Show `view(items)` of the API's list at `route`, a page at a time. */
  showList(route, view, labels) {
    const load = () => fullPage(route, { cursor: this.query.cursor, limit: PAGE_SIZE });
    this.show(load, (listed) => [view(listed.data), this.pager(listed, route, {}, labels)]);
  }

  pager({ next_cursor }, route, query, [first, next] = ["Newest", "Older"]) {
    const to = (label, cursor) => h("a.button", { href: href(route, { ...query, cursor }) }, label);
    const links = [this.query.cursor && to(first), next_cursor && to(next, next_cursor)];
    return links.some(Boolean) && h("nav.pager", { "aria-label": "Pages" }, links);
  }

  /** Soon. A long page rests between drawings, so that streaming text cannot freeze it. */
  draw() {
    if (this.#isDrawWanted) return;
    this.#isDrawWanted = true;
    setTimeout(() => {
      this.#isDrawWanted = false;
      const began = performance.now();
      if (!this.signal.aborted && (this.#data || this.#error)) this.#drawNow();
      this.#restUntil = performance.now() + 16 + 3 * (performance.now() - began);
    }, this.#restUntil - performance.now());
  }

  #drawNow() {
    // If what has the focus goes, the keyboard carries on from the nearest thing that stays.
    const hadFocus = this.#main.contains(document.activeElement);
    const around = hadFocus && document.activeElement.parentElement.closest("[tabindex]");
    render(this.#main, this.#problem(), this.#data && this.#view(this.#data));
    this.#main.ariaBusy = null;
    if (hadFocus && document.activeElement === document.body)
      (around?.isConnected ? around : this.#main).focus({ preventScroll: true });
  }

  #problem() {
    const error = this.#error;
    if (!error) return null;
    if (this.#data) return h(".stale", notice("bad", "This page is out of date", error.message));
    const title =
      { 403: "This key may not see that", 404: "Not found" }[error.status] ?? "This page did not load";
    return empty(
      title,
      h("span", { role: "alert" }, withCode(error.message)),
      error.status === 404
        ? h("a", { href: href(location.hash.match(/[a-z]+/) ?? "") }, "Go to the list")
        : h("button", { onclick: this.refresh }, "Try again"),
    );
  }
}
