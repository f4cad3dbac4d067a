// The options of agent(), shell() and ask(). Runs and static checks both apply these rules.

const { ceil, isArray, isFinite, join, keys, stringify, toWellFormed } = require("builtins");
const { invalidArgument, kindOf, workflowError } = require("errors");
const { isPlainObject, toJson } = require("json");
const { clip } = require("text");

const MAX_NAME_LENGTH = 1024;
const MAX_TIMEOUT_MS = 2 ** 48;
const MAX_COUNT = 2 ** 31;
const POOL_NAME = /^[\w-]{1,64}$/;
const RIGHTS = { __proto__: null, write: true, shell: true, network: true, host: true };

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

function count(value, option) {
  if (typeof value !== "number" || ceil(value) !== value || value < 1 || value > MAX_COUNT) {
    throw wrongType(option, "a whole number from 1 to 2 ** 31", value);
  }
  return `${value}`;
}

function dollars(value, option) {
  if (!isFinite(value) || value <= 0) throw wrongType(option, "a positive number of dollars", value);
  return `${value}`;
}

function flag(value, option) {
  if (typeof value !== "boolean") throw wrongType(option, "true or false", value);
  return `${value}`;
}

function command(value, option, { limits }) {
  if (typeof value !== "string" || !value) throw wrongType(option, "a command", value);
  return toJson(value, { name: option, limits, wellFormed: true });
}

function rights(value, option) {
  const expected = `an array of rights (${join(keys(RIGHTS), ", ")})`;
  if (!isArray(value)) throw wrongType(option, expected, value);
  const given = { __proto__: null };
  for (let i = 0; i < value.length; i++) {
    const right = value[i];
    if (typeof right !== "string" || !RIGHTS[right]) {
      const found = typeof right === "string" ? stringify(clip(right, 100)) : kindOf(right);
      throw invalidArgument(`${option} must be ${expected}, but holds ${found}`);
    }
    given[stringify(right)] = true;
  }
  return `[${join(keys(given), ",")}]`;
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

const FIRST_RULES = {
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

const RULES = {
  agent: {
    __proto__: null,
    ...FIRST_RULES.agent,
    verify: command,
    attempts: count,
    allow: rights,
    maxTurns: count,
    maxCost: dollars,
    stallMs: milliseconds,
    throws: flag,
  },
  shell: FIRST_RULES.shell,
  ask: { __proto__: null, label: caption, schema, timeoutMs: milliseconds },
};

function ruleFor(hook, key, scope) {
  // A run under the first rules may have caught the refusal of an option that came later.
  const rules = (scope.rules < 2 ? FIRST_RULES : RULES)[hook];
  const rule = rules[key];
  if (rule) return (value) => rule(value, `${hook}() option "${key}"`, scope);
  const known = join(keys(rules), ", ");
  const cause = `${hook}() has no option ${stringify(clip(key, 100))}; its options are ${known}`;
  throw workflowError("UNSUPPORTED_OPTION", cause);
}

/** Each option that was given, as JSON text. `scope` has `limits`, `lenient` and `rules`. */
function readOptions(hook, options, scope) {
  const read = { __proto__: null };
  if (options === undefined) return read;
  if (!isPlainObject(options)) throw wrongType(`${hook}() options`, "a plain object", options);
  const given = keys(options);
  for (let i = 0; i < given.length; i++) {
    const key = given[i];
    const value = options[key];
    if (value === undefined && scope.lenient) continue;
    read[key] = ruleFor(hook, key, scope)(value);
  }
  return read;
}

Object.assign(exports, { MAX_NAME_LENGTH, readOptions, ruleFor });
