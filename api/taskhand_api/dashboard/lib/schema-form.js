// Form fields from a JSON Schema. The API judges what they hold, so that all its faults are marked at once.

import { parseJson } from "./api.js";
import { h } from "./dom.js";
import { asText, count, json } from "./format.js";
import { checkbox, field, group, select } from "./forms.js";

const MAX_DEPTH = 3;
const MAX_ONE_LINE = 200;
const NUMBERS = ["integer", "number"];
const PICKERS = { date: "date", "date-time": "datetime-local", time: "time" };

/**
 * The fields, and `read(values)`, which makes the value from what the form holds. `title` is the value's name
 * in the request, so each control is named as the API's `errors` name its field.
 */
export function schemaFields(root, title = "Input") {
  /** Follows references, and looks through `X | null`, of which `isNullable` then tells. */
  function resolve({ $ref, ...own }) {
    const target = $ref
      ?.split("/")
      .slice(1)
      .reduce((parent, name) => parent?.[name], root);
    const { anyOf, oneOf, allOf, ...schema } = { ...(target && resolve(target)), ...own };
    if (allOf?.length === 1) return { ...resolve(allOf[0]), ...schema };
    const members = (anyOf ?? oneOf)?.map(resolve);
    const others = members?.filter((member) => member.type !== undefined || !member.isNullable) ?? [];
    const choices = "const" in schema ? [schema.const] : schema.enum;
    const types = [schema.type ?? others.map((member) => member.type ?? "any")].flat(2);
    const isNullable =
      schema.isNullable || types.includes("null") || choices?.includes(null) || members?.some((one) => one.isNullable);
    if (others.length === 1) return { ...others[0], ...schema, isNullable };
    const listed = choices ?? (others.length && others.every((one) => one.enum) ? others.flatMap((one) => one.enum) : null);
    const real = types.filter((type) => type !== "null");
    const type = real.length > 1 ? real : (real[0] ?? (listed ? "any" : undefined));
    return { ...schema, type, isNullable, enum: listed?.filter((choice) => choice !== null) };
  }

  /** `read` gives undefined for what was left empty; `blank` is what that means if the field is required. */
  function build(given, name, label, required, depth) {
    const schema = resolve(given);
    const caption = [label, !required && h("span.muted", " optional")];
    const part =
      schema.properties && depth < MAX_DEPTH
        ? object(schema, name, caption, depth)
        : leaf({ ...schema, items: schema.items && resolve(schema.items) }, name, caption, required, depth);
    return schema.isNullable && depth ? { ...part, blank: () => null } : part;
  }

  function object(schema, name, caption, depth) {
    const members = Object.entries(schema.properties).map(([key, member]) => {
      const required = schema.required?.includes(key);
      return { key, required, ...build(member, `${name}.${key}`, key, required, depth + 1) };
    });
    const fields = members.map((member) => member.fields);
    const assemble = (found) =>
      Object.fromEntries(
        members
          .map(({ key, required, blank }, index) => [key, found[index] === undefined && required ? blank?.() : found[index]])
          .filter(([, value]) => value !== undefined),
      );
    return {
      fields: depth ? group(caption, name, schema.description && h("small.muted", schema.description), fields) : fields,
      blank: () => assemble([]),
      read(values, errors) {
        const found = members.map((member) => member.read(values, errors));
        return found.some((value) => value !== undefined) ? assemble(found) : undefined;
      },
    };
  }

  const whole = build(root, title.toLowerCase(), title, true, 0);
  function read(values) {
    const errors = [];
    const value = whole.read(values, errors);
    if (errors.length) throw Object.assign(new Error(errors[0].message), { errors });
    return value === undefined ? whole.blank?.() : value;
  }
  return { fields: whole.fields, read };
}

function leaf(schema, name, caption, required, depth) {
  const blank = schema.type === "array" ? () => [] : undefined;
  const fallback = schema.default == null ? null : asText(schema.default);
  const advice = [schema.description, limits(schema), required && schema.isNullable && "Leave it empty for null."];
  const hint = (more) => [...advice, more].filter(Boolean).join(" ");
  if (schema.items?.enum) return { ...ticks(schema.items.enum, name, caption, hint(fallback && `With none ticked: ${json(schema.default, 0)}.`)), blank };

  const { control, parse, usage } = controlFor(schema, fallback);
  control.name = name;
  control.required = !depth && !blank; // nothing at all would be no request
  control.ariaRequired = required && !schema.isNullable ? "true" : null;
  // Left empty it would have its default, so null needs a way of its own.
  const nullName = !required && schema.isNullable && fallback !== null && `${name} is null`;
  function read(values, errors) {
    if (values[nullName]) return null;
    try {
      return values[name] ? parse(values[name]) : undefined;
    } catch (error) {
      errors.push({ field: name, message: `This is not valid JSON. ${error.message}` });
    }
  }
  const none = nullName && checkbox(`Send null for ${caption[0]}`, nullName);
  return { fields: [field(caption, control, hint(usage)), none], read, blank };
}

function ticks(choices, name, caption, hint) {
  const nameOf = (index) => `${name} ${index}`;
  const boxes = choices.map((choice, index) => checkbox(asText(choice), nameOf(index)));
  function read(values) {
    const ticked = choices.filter((_, index) => values[nameOf(index)]);
    return ticked.length ? ticked : undefined;
  }
  return { fields: group(caption, name, h(".actions", boxes), hint && h("small.muted", hint)), read };
}

function controlFor(schema, placeholder) {
  const { type, format, items } = schema;
  const choices = schema.enum ?? (type === "boolean" ? [true, false] : null);
  if (choices) {
    const options = choices.map((choice) => [json(choice, 0), asText(choice)]);
    return { control: select("", [["", placeholder ? `${placeholder} (default)` : ""], ...options], ""), parse: parseJson };
  }
  if (type === "string" && Object.hasOwn(PICKERS, format)) {
    const usage = [format === "date-time" && "In your time zone.", placeholder && `If empty, ${placeholder}.`];
    const parse = { "date-time": withOffset, time: (text) => `${text}:00`.slice(0, 8) }[format] ?? String;
    return { control: h("input", { type: PICKERS[format] }), parse, usage: usage.filter(Boolean).join(" ") };
  }
  if (type === "string") {
    const isShort = schema.maxLength <= MAX_ONE_LINE || format || schema.pattern;
    return { control: h(isShort ? "input" : "textarea", { placeholder: placeholder ?? format }), parse: String };
  }
  if (isScalar(schema)) return { control: h("input", { placeholder }), parse: scalar(schema) };
  if (items && isScalar(items)) {
    const parse = (text) => text.split(/\r?\n/).filter((line) => line.trim()).map(scalar(items));
    return { control: h("textarea", { rows: 3, placeholder }), parse, usage: "One on each line." };
  }
  return { control: h("textarea.mono", { rows: 3, placeholder, spellcheck: "false" }), parse: parseJson, usage: "As JSON." };
}

const isScalar = ({ type }) => [type].flat().every((one) => [...NUMBERS, "string", "boolean"].includes(one));

/** What is no number stays text, for the API to take or to refuse: `1,5` must not become 15. */
const scalar = ({ type }) => (text) => {
  const types = [type].flat();
  const word = text.trim().replace(/^(-?)\./, "$10.");
  if (types.includes("boolean") && /^(true|false)$/.test(word)) return word === "true";
  if (!types.some((one) => NUMBERS.includes(one)) || !/^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i.test(word)) return text;
  const number = parseJson(word);
  // A decimal that may be text keeps its digits, as in 12.50.
  return Math.abs(Number(word)) === Infinity || (types.includes("string") && json(number) !== word) ? text : number;
};

function withOffset(local) {
  const minutes = -new Date(local).getTimezoneOffset();
  const offset = new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16);
  return `${`${local}:00`.slice(0, 19)}${minutes < 0 ? "-" : "+"}${offset}`;
}

function limits({ type, minimum, maximum, exclusiveMinimum, exclusiveMaximum, maxLength, minItems, maxItems }) {
  const bounds = [
    ["at least", minimum ?? minItems],
    ["over", exclusiveMinimum],
    ["at most", maximum ?? maxItems],
    ["under", exclusiveMaximum],
  ].filter(([, bound]) => typeof bound === "number");
  const kind = { integer: "A whole number", number: "A number", array: bounds.length > 0 && "Items" }[type];
  if (kind) return `${[kind, ...bounds.map((bound) => bound.join(" "))].join(", ")}.`;
  return maxLength && `At most ${count(maxLength)} characters.`;
}
