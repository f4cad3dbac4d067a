// The options of agent(), shell() and ask(). Runs and static checks both apply these rules.

const { callPython } = require("bridge");
const { ceil, isArray, isFinite, join, keys, stringify, toWellFormed } = require("builtins");
const { fatalOf, invalidArgument, kindOf, textOf, workflowError } = require("errors");
const { isPlainObject, toJson } = require("json");
const { clip } = require("text");

const MAX_NAME_LENGTH = 1024;
const MAX_TIMEOUT_MS = 2 ** 48;
const MAX_COUNT = 2 ** 31;
const POOL_NAME = /^[\w-]{1,64}$/;
const EFFORT = /^(none|minimal|low|medium|high|xhigh|max)$/;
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

function effort(value, option, { relaxed }) {
  if (relaxed && !(typeof value === "string" && EFFORT.test(value))) {
    throw invalidArgument(`${option} must be none, minimal, low, medium, high, xhigh or max`);
  }
  return name(value, option);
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

function strings(value, option) {
  if (!isArray(value)) throw wrongType(option, "an array of strings", value);
  const names = [];
  for (let i = 0; i < value.length; i++) names[i] = name(value[i], `each item of ${option}`);
  return `[${join(names, ",")}]`;
}

const schemaFaults = { __proto__: null };

function schema(value, option, { limits, lenient, relaxed }) {
  if (typeof value !== "boolean" && (typeof value !== "object" || !value || isArray(value))) {
    const cause = `${option} must be a JSON Schema object, but is ${kindOf(value)}`;
    throw workflowError("UNSUPPORTED_SCHEMA", cause);
  }
  const rules = { name: option, root: "schema", code: "INVALID_ARGUMENT", limits, lenient };
  rules.wellFormed = true;
  rules.relaxed = relaxed;
  const text = toJson(value, rules);
  const fault = (schemaFaults[text] ??= callPython("schema_fault", text) ?? "");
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
    effort,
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
    disallowedTools: strings,
    attachments: strings,
    bashCommandClamp: strings,
  },
  shell: FIRST_RULES.shell,
  ask: { __proto__: null, label: caption, schema, timeoutMs: milliseconds },
};

/** Options whose wrong values Claude Code ignores, and which guard neither rights nor money. */
const DISPENSABLE = { __proto__: null, effort: true, isolation: true, stallMs: true };
Object.assign(DISPENSABLE, { attempts: true, maxTurns: true, timeoutMs: true });

function ruleFor(hook, key, scope) {
  // A run under the first rules may have caught the refusal of an option that came later.
  const rules = (scope.rules < 2 ? FIRST_RULES : RULES)[hook];
  const rule = rules[key];
  if (rule) return (value) => rule(value, `${hook}() option "${key}"`, scope);
  const known = join(keys(rules), ", ");
  const cause = `${hook}() has no option ${stringify(clip(key, 100))}; its options are ${known}`;
  throw workflowError("UNSUPPORTED_OPTION", cause);
}

/** One option as JSON text, or undefined if it counts as absent. `warn` is told of one ignored. */
function readOption(hook, key, value, scope, warn) {
  if (value === undefined && scope.lenient) return undefined;
  if (!scope.relaxed) return ruleFor(hook, key, scope)(value);
  // `allow: false` must not stand for all of the run's rights.
  if (value === null || value === "" || (value === false && key !== "allow")) return undefined;
  if (key === "model" && value === "inherit") return undefined;
  try {
    return ruleFor(hook, key, scope)(RULES[hook][key] === caption ? textOf(value) : value);
  } catch (error) {
    // To run a remote call here would take its isolation away.
    const isIgnored = !RULES[hook][key] || (DISPENSABLE[key] && value !== "remote");
    if (!isIgnored || !fatalOf(error)) throw error;
    warn(fatalOf(error).message);
  }
}

/** Each option that was given, as JSON text. `scope` is that of the calling script. */
function readOptions(hook, options, scope, warn) {
  const read = { __proto__: null };
  if (options === undefined) return read;
  if (scope.relaxed) {
    if (typeof options !== "object" || options === null || isArray(options)) return read;
  } else if (!isPlainObject(options)) throw wrongType(`${hook}() options`, "a plain object", options);
  const given = keys(options);
  for (let i = 0; i < given.length; i++) {
    const text = readOption(hook, given[i], options[given[i]], scope, warn);
    if (text !== undefined) read[given[i]] = text;
  }
  return read;
}

Object.assign(exports, { MAX_NAME_LENGTH, readOption, readOptions, ruleFor });
