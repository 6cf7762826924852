// Asking for a key, once the API has said that it needs one.

import { key, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { checkbox, errorLine, field, form } from "../lib/forms.js";
import { withCode } from "../lib/parts.js";

const WHICH_KEY = "Use `TASKHAND_ADMIN_KEY`, or a key with the read scope from `taskhand keys create`.";

export default function signIn(page, reason, onSuccess) {
  page.title = "Sign in";

  async function submit(values) {
    const given = values.key.trim();
    if (/[^\x20-\x7e]/.test(given)) throw new Error("That is not a key: it has characters that no key has.");
    await request("agents", { query: { limit: 1 }, headers: { Authorization: `Bearer ${given}` } });
    key.set(given, values.remember);
    onSuccess();
  }

  const input = h("input", {
    type: "password",
    name: "key",
    required: true,
    autocomplete: "current-password",
  });
  const content = form(
    ".card.stack.sign-in",
    submit,
    h("h1", "This server needs a key"),
    h("p.muted", withCode(WHICH_KEY)),
    h("input", { hidden: true, autocomplete: "username", value: "taskhand" }), // for password managers
    field("Key", input),
    checkbox("Remember it in this browser", "remember"),
    errorLine(reason),
    h("button.primary", "Sign in"),
  );
  const main = document.querySelector("main");
  main.replaceChildren(content);
  main.ariaBusy = null;
  input.focus();
}
