// console.*: narrates any values, on one line.

const { describe } = require("errors");
const { log } = require("narration");

const DEEPEST = 6;
const MAX_MEMBERS = 100;
const LEVELS = ["log", "info", "warn", "error", "debug", "trace", "dir", "table", "group"];

function show(value, parents = []) {
  if (typeof value === "string") return parents.length ? JSON.stringify(value) : value;
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return `[Function ${value.name || "(anonymous)"}]`;
  if (typeof value !== "object" || value === null) return String(value);
  if (parents.includes(value)) return "[Circular]";
  if (parents.length >= DEEPEST) return "…";
  try {
    return showObject(value, (member) => show(member, [...parents, value]));
  } catch {
    return "[unreadable]";
  }
}

function showObject(value, inner) {
  if (Error.isError(value)) return describe(value);
  if (value instanceof Promise) return "[Promise]";
  if (value instanceof RegExp) return String(value);
  if (typeof value.toJSON === "function") return String(inner(value.toJSON()));
  if (Array.isArray(value)) return `[${list(value, inner)}]`;
  if (value instanceof Set) return `Set {${list([...value], inner)}}`;
  const pair = ([key, member]) => `${inner(key)}: ${inner(member)}`;
  if (value instanceof Map) return `Map {${list([...value], pair)}}`;
  return `{${list(Object.entries(value), pair)}}`;
}

function list(members, showMember) {
  const shown = members.slice(0, MAX_MEMBERS).map(showMember);
  if (members.length > MAX_MEMBERS) shown.push(`… ${members.length - MAX_MEMBERS} more`);
  return shown.join(", ");
}

/** Fills the placeholders of a first string, such as %s, and appends the other values. */
function format(first = "", ...rest) {
  if (typeof first === "string" && rest.length) {
    first = first.replace(/%[sdifjoO%]/g, (mark) => {
      if (mark === "%%") return "%";
      return rest.length ? show(rest.shift()) : mark;
    });
  }
  return [first, ...rest].map((value) => show(value)).join(" ");
}

function narrate(...values) {
  log(values.length === 1 ? show(values[0]) : format(...values));
}

exports.console = {
  ...Object.fromEntries(LEVELS.map((level) => [level, narrate])),
  assert(condition, ...values) {
    if (!condition) narrate("Assertion failed", ...values);
  },
  // Narration has no indentation to end, and the clock stands still while a script computes.
  groupEnd() {},
  time() {},
  timeEnd() {},
};
