// Reads a plugin's class: its doc comments and public fields become the description and params.

import {
  ClassDeclaration,
  CommonFlags,
  FieldDeclaration,
  ImportStatement,
  Parser,
} from "assemblyscript";

/** @typedef {Record<string, unknown>} Schema */

/** @type {(minimum: number, maximum: number) => Schema} */
const integer = (minimum, maximum) => ({ type: "integer", minimum, maximum });

/** @type {Record<string, Schema>} */
const SCHEMAS = {
  bool: { type: "boolean" },
  boolean: { type: "boolean" },
  string: { type: "string" },
  f32: { type: "number" },
  f64: { type: "number" },
  number: { type: "number" },
  u8: integer(0, 255),
  i32: integer(-(2 ** 31), 2 ** 31 - 1),
  u32: integer(0, 2 ** 32 - 1),
  Token: integer(0, 2 ** 32 - 1),
};

/**
 * @param {string} source
 * @param {string} path
 */
export function readPluginClass(source, path) {
  const parser = new Parser();
  parser.parseFile(source, path, true);
  const { statements } = parser.sources[0];
  const search = nameOfSearch(statements);
  const classes = statements.filter((node) => node instanceof ClassDeclaration);
  const found = classes.filter((node) => ["Plugin", search].includes(baseOf(node)));
  if (found.length !== 1 || !found[0].is(CommonFlags.Export)) {
    throw new Error(`${path} must export one class that extends Plugin or Search`);
  }
  const [declaration] = found;
  const hidden = CommonFlags.Private | CommonFlags.Protected | CommonFlags.Static;
  const fields = declaration.members.filter((node) => node instanceof FieldDeclaration);
  const params = fields
    .filter((field) => !field.isAny(hidden))
    .map((field) => readParam(source, field));
  return {
    name: declaration.name.text,
    description: docComment(source, declaration.range.start).description,
    isSearch: baseOf(declaration) === search,
    hasPrepare: declaration.members.some((member) => member.name.text === "prepare"),
    params,
    schema: {
      type: "object",
      properties: Object.fromEntries(params.map((param) => [param.name, param.schema])),
      required: params.filter((param) => param.isRequired).map((param) => param.name),
      additionalProperties: false,
    },
  };
}

/** @type {(node: ClassDeclaration) => string} */
const baseOf = (node) => node.extendsType?.name.identifier.text ?? "";

/**
 * What the file calls the SDK's `Search`, if it imports that. A class of its own may have the name.
 * @param {import("assemblyscript").Statement[]} statements
 */
function nameOfSearch(statements) {
  return statements
    .filter((node) => node instanceof ImportStatement)
    .filter((node) => node.path.value.startsWith("logitbox-sdk/"))
    .flatMap((node) => node.declarations ?? [])
    .find((node) => node.foreignName.text === "Search")?.name.text;
}

/**
 * @param {string} source
 * @param {FieldDeclaration} field
 */
function readParam(source, { name, type, initializer, range }) {
  const typeText = type?.range.toString() ?? "";
  const schema = schemaOf(typeText);
  if (!schema) {
    const known = Object.keys(SCHEMAS).join(", ");
    throw new Error(
      `the param \`${name.text}\` must be one of ${known}, or an array of those. ` +
        "If it is state and no param, make it private",
    );
  }
  const described = { ...schema, ...docComment(source, range.start) };
  try {
    Object.assign(described, { default: JSON.parse(initializer?.range.toString() ?? "") });
  } catch {
    // A default that isn't a literal still applies, and the schema just doesn't show it.
  }
  return { name: name.text, type: typeText, isRequired: !initializer, schema: described };
}

/** @type {(type: string) => Schema | undefined} */
function schemaOf(type) {
  const item = type.match(/^(.+)\[\]$|^Array<(.+)>$/);
  const items = item && schemaOf(item[1] ?? item[2]);
  return items ? { type: "array", items } : SCHEMAS[type];
}

/**
 * The comment that ends at `position`. A tag such as `@minimum 1` is a keyword of the schema.
 * @type {(source: string, position: number) => Schema & { description: string }}
 */
function docComment(source, position) {
  const before = source.slice(0, position).trimEnd();
  const start = before.lastIndexOf("/*");
  const isDoc = before.endsWith("*/") && before.startsWith("/**", start);
  const comment = isDoc ? before.slice(start + 3, -2).replace(/\s*\n\s*\*?\s*/g, " ") : "";
  const [description, ...tags] = comment.split(/\s@(?=\w+ )/).map((part) => part.trim());
  const keywords = tags.map((tag) => {
    const space = tag.indexOf(" ");
    try {
      return [tag.slice(0, space), JSON.parse(tag.slice(space))];
    } catch {
      throw new Error(`in \`@${tag}\`, the value must be JSON`);
    }
  });
  return { description, ...Object.fromEntries(keywords) };
}
