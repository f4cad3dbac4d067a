// A script with its own hooks and args: the run's main one, or one that workflow() starts.

const { Error, Proxy, hasOwn, join, keys, parse, stringify } = require("builtins");
const { agent, ask, shell } = require("calls");
const { console } = require("console");
const { describe, fatalOf, here, invalidArgument, kindOf, workflowError } = require("errors");
const { parallel, pipeline } = require("fan_out");
const { isPlainObject, toJson } = require("json");
const { log, phase } = require("narration");
const { rejecting } = require("refusals");
const { checkMemory, run } = require("run");

const DEEPEST = 8;
const realGlobal = globalThis;

/**
 * What the hooks of one script know about it. A saved script is `lenient` about undefined, and from
 * the second rules on it is also `relaxed`: it gets Claude Code's semantics.
 */
function newScope(depth, phase) {
  return { depth, phase, limits: run.limits, rules: run.rules, lenient: false, relaxed: false };
}

/** The hooks that depend on which script calls them. */
function hooksOf(scope) {
  return {
    agent: rejecting((prompt, options) => agent(scope, prompt, options)),
    shell: rejecting((command, options) => shell(scope, command, options)),
    workflow: rejecting((target, args) => workflow(scope, target, args)),
    phase: (title) => phase(scope, title),
    ...(scope.rules > 1 && laterHooksOf(scope)),
  };
}

/** Under the first rules, nested scripts share the main script's copies of these. */
function laterHooksOf(scope) {
  const { log: logAnything } = console;
  return {
    ask: rejecting((question, options) => ask(scope, question, options)),
    parallel: rejecting((thunks) => parallel(scope, thunks)),
    pipeline: rejecting((items, ...stages) => pipeline(scope, items, stages)),
    log: (...values) => (scope.relaxed ? logAnything(...values) : log(values[0])),
  };
}

/** `source` as a function of the names in `parameters`, which returns the script's async function. */
function compile({ body, name, isSaved }, scope, parameters) {
  const script = python.compile(body, name, parameters);
  if (typeof script === "string") throw workflowError("SCRIPT_PARSE", script);
  scope.lenient = isSaved;
  scope.relaxed = scope.lenient && scope.rules > 1;
  return script;
}

function resultJson(value, name, { limits, lenient, relaxed }, onProgress) {
  const code = "RESULT_UNSERIALIZABLE";
  return toJson(value ?? null, { name, root: "result", code, limits, lenient, relaxed, onProgress });
}

function workflow(caller, target, args) {
  const source = find(target);
  if (caller.depth >= DEEPEST) {
    const cause = `workflow() is nested more than ${DEEPEST} deep; use a loop instead of recursion`;
    throw workflowError("RESOURCE_LIMIT", cause);
  }
  const scope = newScope(caller.depth + 1, caller.phase);
  const own = { ...hooksOf(scope), args: copyArgs(args, caller) };
  own.globalThis = globalWith(own);
  const script = compile(source, scope, `{${join(keys(own), ",")}}`);
  return finish(script(own), source.name, scope, here());
}

/** The global object as a nested script sees it, since some read `globalThis.args`. */
function globalWith(own) {
  const holder = (key) => (hasOwn(own, key) ? own : realGlobal);
  return new Proxy(realGlobal, {
    get: (_, key) => holder(key)[key],
    set: (_, key, value) => Reflect.set(holder(key), key, value),
  });
}

async function finish(script, name, scope, stack) {
  let value;
  try {
    value = await script();
  } catch (thrown) {
    if (fatalOf(thrown)) throw thrown;
    checkMemory(thrown);
    const failure = new Error(`${name} failed: ${describe(thrown)}`, { cause: thrown });
    failure.stack = stack;
    throw failure;
  }
  return parse(resultJson(value, `the result of ${name}`, scope));
}

function find(target) {
  const key = isPlainObject(target) ? target.scriptPath : target;
  if (typeof key !== "string" || key === "") {
    throw invalidArgument(`workflow() requires a name or {scriptPath}, but got ${kindOf(target)}`);
  }
  const { workflows = {} } = run.begin;
  if (hasOwn(workflows, key)) return workflows[key];
  const known = join(keys(workflows), ", ") || "none";
  throw invalidArgument(
    `workflow() cannot find ${stringify(key)}; name a saved workflow, or write scriptPath as a ` +
      `literal path inside the project. This run has: ${known}`,
  );
}

function copyArgs(args, { limits, lenient, relaxed }) {
  if (args === undefined) return undefined;
  const name = "the args value of workflow()";
  const code = "INVALID_ARGUMENT";
  return parse(toJson(args, { name, root: "args", code, limits, lenient, relaxed }));
}

Object.assign(exports, { newScope, hooksOf, compile, resultJson });
