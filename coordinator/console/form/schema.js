// Reads the pipeline file's JSON Schema, from which the form is made, so that every key has a field.

/**
 * @typedef {{$ref?: string, $defs?: Record<string, Schema>, type?: string | string[], description?: string,
 *   default?: any, format?: string, const?: string, enum?: string[], anyOf?: Schema[], oneOf?: Schema[],
 *   items?: Schema, properties?: Record<string, Schema>, required?: string[], additionalProperties?: any,
 *   alternatives?: unknown[]}} Schema
 */

/** Follows references, and takes the first alternative that is not null. `alternatives` has the types of the others.
 * @param {Schema} schema @param {Schema} root @returns {Schema} */
export function resolved({ $ref, anyOf, ...own }, root) {
  const inner = $ref ? root.$defs?.[$ref.replace("#/$defs/", "")] : anyOf?.find((it) => it.type !== "null");
  const schema = inner ? { ...resolved(inner, root), ...own } : own;
  const alternatives = [...(schema.alternatives ?? []), ...(anyOf?.slice(1).map((it) => it.type) ?? [])];
  return { ...schema, alternatives, type: [schema.type].flat().find((type) => type !== "null") };
}

/** The values that a key may have, if it has a fixed set. @param {Schema} schema @returns {Schema[]} */
export const choices = (schema) =>
  (schema.oneOf ?? [schema]).flatMap((it) => it.enum?.map((value) => ({ const: value })) ?? (it.const ? [it] : []));

/** The forms of a map that has a `type`, by that type. @param {Schema} schema @returns {Map<string, Schema>} */
export const variants = (schema) =>
  new Map((schema.oneOf ?? []).flatMap((it) => (it.properties?.type?.const ? [[it.properties.type.const, it]] : [])));

/** @param {Schema} root @param {string} name */
export const definition = (root, name) => resolved({ $ref: `#/$defs/${name}` }, root);

/** The names of the keys that hold secrets, anywhere in a schema. @param {any} schema @returns {string[]} */
export function secretKeys(schema) {
  if (typeof schema !== "object" || schema === null) return [];
  const own = Object.keys(schema.properties ?? {}).filter((key) => schema.properties[key]?.format === "password");
  return [...own, ...Object.values(schema).flatMap(secretKeys)];
}
