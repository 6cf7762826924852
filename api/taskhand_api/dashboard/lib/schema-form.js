// Form fields from a JSON Schema. What has no control of its own is entered as JSON.

import { h } from "./dom.js";
import { asText, json } from "./format.js";
import { field, readJson, select } from "./forms.js";

const MAX_DEPTH = 3;

/** The fields, and `read(values)`, which makes the input from what the form holds. */
export function schemaFields(root, title = "Input") {
  let made = 0;

  /** Follows a reference, and looks through `X | null`. */
  function resolve({ $ref, anyOf, ...own }) {
    const options = anyOf?.filter((option) => option.type !== "null");
    if (options?.length === 1) return { ...resolve(options[0]), ...own };
    const target = $ref
      ?.split("/")
      .slice(1)
      .reduce((parent, name) => parent?.[name], root);
    return { ...target, ...own };
  }

  function build(given, label, required, depth) {
    const schema = resolve(given);
    if (!schema.properties || depth === MAX_DEPTH) return leaf(schema, `field${made++}`, label, required);
    const members = Object.entries(schema.properties).map(([name, member]) => [
      name,
      build(member, name, required && schema.required?.includes(name), depth + 1),
    ]);
    const fields = members.map(([, member]) => member.fields);
    return {
      fields: depth ? h("fieldset.stack", h("legend", label), fields) : fields,
      read(values) {
        const filled = members
          .map(([name, member]) => [name, member.read(values)])
          .filter(([, value]) => value !== undefined);
        return filled.length || required ? Object.fromEntries(filled) : undefined;
      },
    };
  }

  return build(root, title, true, 0);
}

function leaf(schema, name, label, required) {
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  const fallback = schema.default == null ? null : asText(schema.default);
  const common = { name, required, placeholder: fallback ?? schema.format };
  let control, hint, parse;
  if (choices) {
    const options = choices.map((choice) => [json(choice, 0), asText(choice)]);
    control = select(name, [["", fallback ? `${fallback} (default)` : ""], ...options], "", { required });
  } else if (schema.type === "string") {
    const isShort = schema.maxLength <= 200 || schema.format || schema.pattern;
    control = isShort ? h("input", common) : h("textarea", { ...common, rows: 2 });
    parse = (text) => text;
  } else if (schema.type === "integer" || schema.type === "number") {
    const step = schema.type === "integer" ? 1 : "any";
    control = h("input", { ...common, type: "number", step, min: schema.minimum, max: schema.maximum });
    parse = (text) => (/^-?[1-9]\d*$/.test(text) ? readJson(text, label) : Number(text));
  } else if (schema.items?.type === "string") {
    control = h("textarea", { name, rows: 3 });
    hint = "One on each line.";
    parse = (text) => text.split("\n").filter((line) => line.trim());
  } else {
    control = h("textarea.mono", { ...common, rows: 3, spellcheck: "false" });
    hint = "As JSON.";
  }
  parse ??= (text) => readJson(text, label);
  return {
    fields: field(
      [label, !required && h("span.muted", " optional")],
      control,
      [schema.description, hint].filter(Boolean).join(" "),
    ),
    read: (values) => (values[name] || required ? parse(values[name]) : undefined),
  };
}
