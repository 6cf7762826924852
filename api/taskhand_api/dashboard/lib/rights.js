// What the key that is signed in may do.

import { me } from "./api.js";

const CONTROLS = "button, input, select, textarea";

const may = (scope) => me.scopes.includes(scope) || me.scopes.includes("admin");

/**
 * needing("submit", button(…), form(…)) gives the elements back. If the key lacks the scope, every control
 * in them is disabled and says why. As with `h`, any of them may be false or a list.
 */
export function needing(scope, ...elements) {
  if (may(scope)) return elements;
  if (scope === "admin" && me.tenant) return []; // no key of a tenant's can have it
  for (const element of elements.flat(Infinity).filter(Boolean))
    for (const control of element.matches(CONTROLS) ? [element] : element.querySelectorAll(CONTROLS))
      Object.assign(control, { disabled: true, title: `This needs a key with the scope "${scope}".` });
  return elements;
}
