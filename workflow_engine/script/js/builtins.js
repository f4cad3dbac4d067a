// The built-ins that the hooks rely on, captured before a script can replace them.
// For the same reason, the hooks walk arrays by index and never through an iterator.

/** Turns a method into a function that takes its receiver first. */
const detach = (method) => Function.prototype.call.bind(method);

Object.assign(exports, {
  Error,
  Promise,
  Proxy,
  String,
  apply: Reflect.apply,
  ceil: Math.ceil,
  defineProperty: Object.defineProperty,
  getPrototypeOf: Object.getPrototypeOf,
  hasOwn: Object.hasOwn,
  isArray: Array.isArray,
  isError: Error.isError,
  isFinite: Number.isFinite,
  keys: Object.keys,
  objectPrototype: Object.prototype,
  arrayPrototype: Array.prototype,
  parse: JSON.parse,
  stringify: JSON.stringify,
  symbolsOf: Object.getOwnPropertySymbols,

  codePointAt: detach(String.prototype.codePointAt),
  exec: detach(RegExp.prototype.exec),
  indexOf: detach(String.prototype.indexOf),
  isEnumerable: detach(Object.prototype.propertyIsEnumerable),
  join: detach(Array.prototype.join),
  slice: detach(String.prototype.slice),
  toWellFormed: detach(String.prototype.toWellFormed),
  weakGet: detach(WeakMap.prototype.get),
  weakSet: detach(WeakMap.prototype.set),
});
