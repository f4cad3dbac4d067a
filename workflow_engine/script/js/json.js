// The JSON boundary. Where JSON.stringify would lose or bend a value, this names its path.

const { arrayPrototype, objectPrototype, getPrototypeOf, hasOwn, keys } = require("builtins");
const { exec, isArray, isEnumerable, isFinite, join, symbolsOf } = require("builtins");
const { isError, stringify, toWellFormed } = require("builtins");
const { describe, fatalOf, isOutOfMemory, overLimit, workflowError } = require("errors");
const { clip, exceeds } = require("text");

const CHUNK_LENGTH = 20_000;
const IDENTIFIER = /^[A-Za-z_$][\w$]*$/;

function isPlainObject(value) {
  if (typeof value !== "object" || value === null) return false;
  const prototype = getPrototypeOf(value);
  return prototype === objectPrototype || prototype === null;
}

/** Unlike keys(), this loop makes no list of the indexes, which would dwarf the array. */
function extraKeyOf(array) {
  let indexes = array.length;
  for (const key in array) if (indexes-- <= 0 && hasOwn(array, key)) return key;
}

/** What `JSON.stringify` would write for an object, but that a Set, Map or Error keeps its content. */
function contentOf(value, key) {
  if (typeof value.toJSON === "function") value = value.toJSON(`${key}`);
  if (typeof value !== "object" || value === null || isPlainObject(value)) return value;
  if (value instanceof Set) return [...value];
  if (value instanceof Map) {
    const isRecord = [...value.keys()].every((name) => typeof name === "string");
    return isRecord ? Object.fromEntries(value) : [...value];
  }
  if (isError(value)) return { name: value.name, message: value.message, ...value };
  const isBoxed = value instanceof Number || value instanceof String || value instanceof Boolean;
  return isBoxed ? value.valueOf() : value;
}

const hasNoJson = (value) =>
  value === undefined || typeof value === "function" || typeof value === "symbol";

class Writer {
  /** The containers from the root down to the value in hand, and the key taken in each. */
  #containers = [];
  #steps = [];
  #depth = 0;
  /** The text so far: whole chunks, their length, and the rest. */
  #chunks = [];
  #length = 0;
  #rest = "";
  #rules;

  constructor(rules) {
    this.#rules = rules;
  }

  write(value) {
    try {
      this.#value("", value, this.#contentOf(value, ""));
    } catch (thrown) {
      if (fatalOf(thrown) || isOutOfMemory(thrown)) throw thrown;
      throw this.#refusal(`threw when it was read: ${describe(thrown)}`);
    }
    const text = join(this.#chunks, "") + this.#rest;
    if (exceeds(text, this.#rules.limits.max_value_bytes)) throw this.#tooLarge();
    return text;
  }

  #contentOf(value, key) {
    return this.#rules.relaxed && typeof value === "object" && value ? contentOf(value, key) : value;
  }

  /** Writes `lead`, which is a comma or a key, and then `value`, the content of `source`. */
  #value(lead, source, value) {
    if (typeof value === "object" && value !== null) this.#container(lead, source, value);
    else this.#rest += lead + this.#scalar(value);
    if (this.#rest.length >= CHUNK_LENGTH) this.#endChunk();
  }

  #scalar(value) {
    switch (typeof value) {
      case "string":
        return this.#string(value);
      case "boolean":
      case "object":
        return `${value}`;
      case "number":
        if (isFinite(value)) return `${value}`;
        if (this.#rules.relaxed) return "null";
        throw this.#refusal(`is ${value}; use a finite number or null`);
      case "undefined":
        if (this.#rules.lenient) return "null";
        throw this.#refusal("is undefined; use null or leave it out");
      default:
        if (this.#rules.relaxed && this.#depth && hasNoJson(value)) return "null";
        throw this.#refusal(`is a ${typeof value}; use plain data`);
    }
  }

  #string(text) {
    const { limits, wellFormed } = this.#rules;
    if (text.length > limits.max_value_bytes) throw this.#tooLarge();
    return stringify(wellFormed ? toWellFormed(text) : text);
  }

  #container(lead, source, value) {
    const { name, limits, relaxed } = this.#rules;
    for (let level = 0; level < this.#depth; level++) {
      if (this.#containers[level] === source) throw this.#refusal("is circular; break the cycle");
    }
    if (this.#depth >= limits.max_value_depth) {
      const what = `${name} is nested more levels deep than the limit`;
      throw overLimit("RESOURCE_LIMIT", what, "max_value_depth", limits);
    }
    const symbols = relaxed ? [] : symbolsOf(value);
    for (let i = 0; i < symbols.length; i++) {
      if (isEnumerable(value, symbols[i])) throw this.#refusal("has a symbol key; use strings");
    }
    this.#containers[this.#depth] = source;
    this.#rest += lead;
    if (relaxed) return isArray(value) ? this.#array(value) : this.#object(value);
    if (isPlainObject(value)) return this.#object(value);
    if (isArray(value) && getPrototypeOf(value) === arrayPrototype) return this.#array(value);
    if (typeof value.then === "function") throw this.#refusal("is a promise; await it");
    const type = value.constructor?.name || "unknown class";
    throw this.#refusal(`is not a plain object (${type}); convert it to plain data`);
  }

  #array(array) {
    const level = this.#depth++;
    const { length } = array;
    const { relaxed } = this.#rules;
    this.#rest += "[";
    for (let index = 0; index < length; index++) {
      this.#steps[level] = index;
      if (!relaxed && !hasOwn(array, index)) {
        throw this.#refusal("is a hole in a sparse array; use null");
      }
      const item = array[index];
      this.#value(index ? "," : "", item, this.#contentOf(item, index));
    }
    const extra = relaxed ? undefined : extraKeyOf(array);
    if (extra !== undefined) {
      this.#steps[level] = extra;
      throw this.#refusal("is an extra property on an array; copy the items with [...array]");
    }
    this.#rest += "]";
    this.#depth--;
  }

  #object(object) {
    const level = this.#depth++;
    const names = keys(object);
    this.#rest += "{";
    for (let i = 0, comma = ""; i < names.length; i++) {
      const member = object[(this.#steps[level] = names[i])];
      const value = this.#contentOf(member, names[i]);
      if (value === undefined ? this.#rules.lenient : this.#rules.relaxed && hasNoJson(value)) continue;
      this.#value(`${comma}${this.#string(names[i])}:`, member, value);
      comma = ",";
    }
    this.#rest += "}";
    this.#depth--;
  }

  /** Checks the size on the way, since shared references can make a small value vast. */
  #endChunk() {
    this.#length += this.#rest.length;
    if (this.#length > this.#rules.limits.max_value_bytes) throw this.#tooLarge();
    this.#chunks[this.#chunks.length] = this.#rest;
    this.#rest = "";
    this.#rules.onProgress?.();
  }

  #tooLarge() {
    const { name, limits } = this.#rules;
    const what = `${name} takes more bytes than the limit`;
    return overLimit("RESOURCE_LIMIT", what, "max_value_bytes", limits);
  }

  #refusal(problem) {
    const { name, root, code } = this.#rules;
    let path = root;
    for (let level = 0; level < this.#depth; level++) {
      const step = this.#steps[level];
      path += exec(IDENTIFIER, step) ? `.${step}` : `[${stringify(step)}]`;
    }
    return workflowError(code, `${name} is not JSON: ${clip(path, 1000)} ${problem}`);
  }
}

/**
 * `value` as JSON text. The rules are:
 * - `name` and `root`: what messages call the value, and where its paths start;
 * - `code`: of the WorkflowError for a value that is not JSON;
 * - `limits`: the run's;
 * - `lenient`: treat undefined as JSON.stringify does;
 * - `relaxed`: treat every value as JSON.stringify does, but see `contentOf`;
 * - `wellFormed`: replace lone surrogates instead of escaping them;
 * - `onProgress`: called now and then while a large value is written.
 */
exports.toJson = (value, rules) => new Writer(rules).write(value);
exports.isPlainObject = isPlainObject;
