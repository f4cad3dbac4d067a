// The options of agent() and shell(). Runs and static checks both apply these rules.

const { ceil, isArray, join, keys, stringify, toWellFormed } = require("builtins");
const { invalidArgument, kindOf, workflowError } = require("errors");
const { isPlainObject, toJson } = require("json");
const { clip } = require("text");

const MAX_NAME_LENGTH = 1024;
const MAX_TIMEOUT_MS = 2 ** 48;
const POOL_NAME = /^[\w-]{1,64}$/;

// A rule takes an option's value and returns it as JSON text, or throws.

function caption(value, option) {
  if (typeof value !== "string") throw wrongType(option, "a string", value);
  return stringify(clip(value, MAX_NAME_LENGTH));
}

function name(value, option) {
  if (typeof value !== "string" || !value || value.length > MAX_NAME_LENGTH) {
    throw wrongType(option, `a string of 1 to ${MAX_NAME_LENGTH} characters`, value);
  }
  return stringify(toWellFormed(value));
}

function pool(value, option) {
  if (typeof value !== "string" || !POOL_NAME.test(value)) {
    throw wrongType(option, "a name of up to 64 letters, digits, - or _", value);
  }
  return stringify(value);
}

function isolation(value, option) {
  if (value !== "worktree") throw invalidArgument(`${option} can only be "worktree"`);
  return stringify(value);
}

function milliseconds(value, option) {
  if (typeof value !== "number" || !(value > 0 && value <= MAX_TIMEOUT_MS)) {
    throw wrongType(option, "a positive number of milliseconds, up to 2 ** 48", value);
  }
  return `${ceil(value)}`;
}

const schemaFaults = { __proto__: null };

function schema(value, option, { limits, lenient }) {
  if (typeof value !== "boolean" && (typeof value !== "object" || !value || isArray(value))) {
    const cause = `${option} must be a JSON Schema object, but is ${kindOf(value)}`;
    throw workflowError("UNSUPPORTED_SCHEMA", cause);
  }
  const rules = { name: option, root: "schema", code: "INVALID_ARGUMENT", limits, lenient };
  rules.wellFormed = true;
  const text = toJson(value, rules);
  const fault = (schemaFaults[text] ??= python("schema_fault", text) ?? "");
  if (!fault) return text;
  const cause = `${option} is not a valid JSON Schema: ${clip(fault, 1000)}`;
  throw workflowError("UNSUPPORTED_SCHEMA", cause);
}

function wrongType(option, expected, value) {
  return invalidArgument(`${option} must be ${expected}, but is ${kindOf(value)}`);
}

const RULES = {
  agent: {
    __proto__: null,
    label: caption,
    phase: caption,
    schema,
    model: name,
    provider: name,
    effort: name,
    isolation,
    agentType: name,
    timeoutMs: milliseconds,
    pool,
  },
  shell: { __proto__: null, label: caption, phase: caption, timeoutMs: milliseconds, pool },
};

function ruleFor(hook, key) {
  const rule = RULES[hook][key];
  if (rule) return (value, scope) => rule(value, `${hook}() option "${key}"`, scope);
  const known = join(keys(RULES[hook]), ", ");
  const cause = `${hook}() has no option ${stringify(clip(key, 100))}; its options are ${known}`;
  throw workflowError("UNSUPPORTED_OPTION", cause);
}

/** Each option that was given, as JSON text. `scope` has `limits` and `lenient`. */
function readOptions(hook, options, scope) {
  const read = { __proto__: null };
  if (options === undefined) return read;
  if (!isPlainObject(options)) throw wrongType(`${hook}() options`, "a plain object", options);
  const given = keys(options);
  for (let i = 0; i < given.length; i++) {
    const key = given[i];
    const value = options[key];
    if (value === undefined && scope.lenient) continue;
    read[key] = ruleFor(hook, key)(value, scope);
  }
  return read;
}

Object.assign(exports, { MAX_NAME_LENGTH, readOptions, ruleFor });
