// structuredClone, for the types that the language itself has.

const ERRORS = { EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError };
const UNCLONEABLE = [Promise, WeakMap, WeakSet, Symbol];
const BOXES = [Boolean, Number, String, BigInt];

function clone(value, copies) {
  const type = typeof value;
  if (type === "function" || type === "symbol") throw cannotClone(`a ${type}`);
  if (type !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);

  const inner = (member) => clone(member, copies);
  const copy = cloneLeaf(value, inner) ?? emptyLike(value);
  copies.set(value, copy);
  if (copy instanceof Map) value.forEach((member, key) => copy.set(inner(key), inner(member)));
  else if (copy instanceof Set) value.forEach((member) => copy.add(inner(member)));
  else if (Error.isError(copy) && "cause" in value) copy.cause = inner(value.cause);
  else if (Array.isArray(copy) || Object.getPrototypeOf(copy) === Object.prototype) {
    for (const key of Object.keys(value)) define(copy, key, inner(value[key]));
  }
  return copy;
}

function cloneLeaf(value, inner) {
  if (value instanceof Date) return new Date(value.getTime());
  if (value instanceof RegExp) return new RegExp(value.source, value.flags);
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (BOXES.some((box) => value instanceof box)) return Object(value.valueOf());
  if (ArrayBuffer.isView(value)) {
    const size = value.length ?? value.byteLength;
    return new value.constructor(inner(value.buffer), value.byteOffset, size);
  }
}

function emptyLike(value) {
  const refused = UNCLONEABLE.find((type) => value instanceof type);
  if (refused) throw cannotClone(`a ${refused.name}`);
  if (Array.isArray(value)) return new Array(value.length);
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (!Error.isError(value)) return {};
  const type = Object.hasOwn(ERRORS, value.name) ? ERRORS[value.name] : Error;
  const error = new type(value.message);
  error.stack = value.stack;
  return error;
}

/** Assignment would take a "__proto__" key for the prototype. */
function define(object, key, value) {
  Object.defineProperty(object, key, {
    value,
    writable: true,
    enumerable: true,
    configurable: true,
  });
}

const cannotClone = (what) => new DOMException(`${what} could not be cloned`, "DataCloneError");

exports.structuredClone = (value) => clone(value, new Map());
