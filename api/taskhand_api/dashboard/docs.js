// The page at /docs: the OpenAPI schema, route by route.

import { h, render } from "./lib/dom.js";
import { count } from "./lib/format.js";
import { empty, heading, withCode } from "./lib/parts.js";
import { applyTheme } from "./lib/theme.js";

const TONES = { get: "active", delete: "bad" };
const BOUNDS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<" };
const LARGEST_BOUND_SHOWN = 1e8; // beyond it, a bound only keeps a number within its column

let api;

const nameOf = ({ $ref }) => $ref.split("/").at(-1);
const resolved = (schema) => (schema.$ref ? api.components.schemas[nameOf(schema)] : schema);
const options = (schema) => schema.anyOf?.filter((option) => option.type !== "null") ?? [schema];
const joined = (parts, separator) => parts.map((part, index) => [index > 0 && separator, part]);
const sendsJson = ({ requestBody }) => "application/json" in (requestBody?.content ?? {});

function typeOf(schema) {
  if (schema.$ref) return h("a", { href: `#${nameOf(schema)}` }, nameOf(schema));
  if (schema.anyOf) return joined(schema.anyOf.map(typeOf), " | ");
  if (schema.type === "array") return ["list of ", typeOf(schema.items)];
  const choices = schema.enum ?? ("const" in schema && [schema.const]);
  if (choices) return choices.map((choice) => JSON.stringify(choice)).join(" | ");
  return schema.format ?? schema.type ?? "any";
}

function limits(schema) {
  const [own] = options(schema);
  const bounds = Object.entries(BOUNDS).filter(([name]) => Math.abs(own[name]) <= LARGEST_BOUND_SHOWN);
  return [
    ...bounds.map(([name, sign]) => `${sign} ${count(own[name])}`),
    own.maxLength && `up to ${count(own.maxLength)} characters`,
    own.maxItems && `up to ${count(own.maxItems)} items`,
  ];
}

/** Parameters or members, each { name, in, schema, required, description }. Only input has defaults. */
function fields(all, isInput) {
  function row({ name, in: place, schema, required, description = schema.description }) {
    const fallback = schema.default != null && `default ${JSON.stringify(schema.default)}`;
    const notes = isInput ? [required && "required", place, fallback, ...limits(schema)] : [];
    return [
      h("dt", h("code", name)),
      h(
        "dd",
        h("code.muted", typeOf(place ? { anyOf: options(schema) } : schema)), // a parameter cannot be null
        h("small.muted", notes.filter(Boolean).join(" · ")),
        description && h("p", withCode(description)),
      ),
    ];
  }
  return all.length > 0 && h("dl.fields", all.map(row));
}

function members({ properties = {}, required = [] }, isInput) {
  const member = ([name, schema]) => ({ name, schema, required: required.includes(name) });
  return fields(Object.entries(properties).map(member), isInput);
}

function content(byMediaType = {}, { isInput = false, isSpelledOut = true } = {}) {
  return Object.entries(byMediaType).map(([mediaType, { schema }]) => [
    h("p", h("code.muted", mediaType, schema && [": ", typeOf(schema)])),
    isSpelledOut && members(resolved(options(schema ?? {})[0]), isInput),
  ]);
}

function curl(route) {
  const { method, path, parameters = [], requestBody, security } = route;
  const query = parameters.filter((one) => one.required && one.in === "query");
  const address = `${new URL(".", location)}${path.slice(1)}`.replace(/\{(\w+)\}/g, (_, name) =>
    name.toUpperCase(),
  );
  const search = query.map(({ name }, index) => `${index ? "&" : "?"}${name}=${name.toUpperCase()}`);
  return [
    `curl${method === "get" ? "" : ` -X ${method.toUpperCase()}`} '${address}${search.join("")}'`,
    security && '-H "Authorization: Bearer $TASKHAND_API_KEY"',
    requestBody?.required && (sendsJson(route) ? "-d @body.json" : "--data-binary @FILE"),
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}

const foldout = (id, summary, ...body) =>
  h("details.foldout", { id, "data-key": id }, h("summary", summary), h(".stack", body));

function operation(route) {
  const { operationId, method, path, summary, description, parameters, requestBody, security } = route;
  const answer = ([status, given], index) => [
    h("h3", status, " ", h("span.muted", withCode(given.description.replace("Successful Response", "")))),
    content(given.content, { isSpelledOut: index === 0 }),
  ];
  return foldout(
    operationId,
    [
      h("span.badge", { class: TONES[method] ?? "good" }, method.toUpperCase()),
      h("code", path),
      h("span.muted", summary[0] + summary.slice(1).toLowerCase()),
    ],
    h("p", withCode(description), security && [" Scope: ", h("code", security[0].key), "."]),
    h("pre.whole", curl(route)),
    parameters && [h("h3", "Parameters"), fields(parameters, true)],
    requestBody && [h("h3", "Body"), content(requestBody.content, { isInput: true })],
    Object.entries(route.responses).sort().map(answer),
  );
}

function section(name, description, items) {
  const header = h("header", h("h2", name), h("p.muted", withCode(description)));
  return h("section.card", { id: name, "aria-label": name }, header, items);
}

function view() {
  const routes = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, route]) => ({ ...route, method, path })),
  );
  const shape = ([name, schema]) =>
    foldout(
      name,
      h("code", name),
      schema.description && h("p", withCode(schema.description)),
      members(schema),
    );
  const links = [...api.tags.map((tag) => tag.name), "schemas"];
  return [
    heading(["API", h("span.mono.muted", api.info.version)]),
    h("p", withCode(api.info.description)),
    h(
      "nav.actions",
      { "aria-label": "Sections" },
      links.map((name) => h("a.chip", { href: `#${name}` }, name)),
    ),
    api.tags.map(({ name, description }) =>
      section(name, description, routes.filter((route) => route.tags.includes(name)).map(operation)),
    ),
    section("schemas", "What the routes take and give.", Object.entries(api.components.schemas).map(shape)),
  ];
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches("details")) target.open = true;
  target?.scrollIntoView();
}

const main = document.querySelector("main");
applyTheme();
addEventListener("hashchange", reveal);
try {
  api = await (await fetch("openapi.json")).json();
  render(main, view());
  reveal();
} catch (error) {
  render(main, empty("The schema did not load", error.message));
}
main.ariaBusy = null;
