// Building and updating elements. A string always becomes text, never markup.

const HANDLERS = ["onclick", "onchange", "onsubmit", "onkeydown"];
const STATES = ["open", "aria-busy", "aria-invalid"]; // set after drawing, so a refresh leaves them

/** h("a.quiet", { href }, "text"). The attributes may be left out; so may any child that is false or null. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (attributes.class) classes.push(attributes.class);
  for (const [name, value] of Object.entries({ ...attributes, class: classes.join(" ") || null })) {
    if (value == null || value === false) continue;
    if (HANDLERS.includes(name)) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/** An element for each content that is given. */
export const each = (selector, contents) => contents.filter(Boolean).map((content) => h(selector, content));

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

/**
 * Make the parent's content match, changing only what differs, so that focus, selection and typed text
 * survive a refresh. Elements are paired by `data-key`, else in order.
 */
export function render(parent, ...children) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const pairs = nodes(children).map((wanted) => [spare.get(identity(wanted))?.shift(), wanted]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const [existing, wanted] of pairs) {
    if (existing) update(existing, wanted);
    if (existing === next) next = next.nextSibling;
    else parent.insertBefore(existing ?? wanted, next);
  }
}

const identity = (node) => `${node.nodeName} ${node.classList?.[0]} ${node.dataset?.key}`;

function update(existing, wanted) {
  if (existing.nodeType === Node.TEXT_NODE) {
    if (existing.data !== wanted.data) existing.data = wanted.data;
    return;
  }
  if (wanted.matches(".error:empty")) return; // its form fills it
  for (const name of new Set([...existing.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (STATES.includes(name) || value === existing.getAttribute(name)) continue;
    if (name === "style") existing.style.cssText = wanted.style.cssText;
    else if (value === null) existing.removeAttribute(name);
    else existing.setAttribute(name, value);
  }
  for (const name of HANDLERS) existing[name] = wanted[name];
  if (existing.type === "checkbox" && existing.onchange) existing.checked = wanted.checked;
  render(existing, [...wanted.childNodes]);
}
