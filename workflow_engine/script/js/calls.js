// agent(), shell(), ask() and budget: the calls that leave the script, and their results.

const { Error, Promise, indexOf, parse, slice, stringify, toWellFormed } = require("builtins");
const { here, invalidArgument, kindOf, overLimit, textOf, workflowError } = require("errors");
const { warnOfIgnored } = require("narration");
const { readOptions } = require("options");
const { run, sendJson } = require("run");
const { clip, exceeds } = require("text");

const MAX_DEFAULT_LABEL_LENGTH = 48;

const open = { __proto__: null };
let accepted = 0;
let spent = 0;

const budget = Object.freeze({
  get total() {
    return run.begin.budget ?? null;
  },
  spent: () => spent,
  remaining() {
    const total = run.begin.budget ?? Infinity;
    return total > spent ? total - spent : 0;
  },
});

function agent(scope, prompt, options) {
  // Vendors refuse a message with no text.
  if (scope.relaxed) prompt = textOf(prompt) || "(empty)";
  checkText("agent", "prompt", prompt);
  const fields = readOptions("agent", options, scope, warnOfIgnored);
  if (fields.verify && !run.begin.mayShell) {
    throw invalidArgument('agent() option "verify" runs a command; start the run with --allow shell');
  }
  if (budget.remaining() === 0) {
    const cause = `agent() has no output tokens left: ${spent} of ${budget.total} are spent`;
    throw workflowError("BUDGET_EXCEEDED", `${cause}; raise --budget to allow more`);
  }
  return accept("agent", scope, prompt, fields);
}

function resolveConflict(scope, { prompt, commit }) {
  const fields = { __proto__: null, merge: stringify(commit), label: '"Merge upstream"', throws: "true" };
  return accept("agent", scope, prompt, fields);
}

function shell(scope, command, options) {
  if (!run.begin.mayShell) {
    throw invalidArgument("shell() is not allowed in this run; start it with --allow shell");
  }
  checkText("shell", "command", command);
  return accept("shell", scope, command, readOptions("shell", options, scope, warnOfIgnored));
}

function ask(scope, question, options) {
  checkText("ask", "question", question);
  return accept("ask", scope, question, readOptions("ask", options, scope, warnOfIgnored));
}

function checkText(hook, name, text) {
  if (typeof text !== "string" || text === "") {
    throw invalidArgument(`${hook}() requires a non-empty ${name} string, but got ${kindOf(text)}`);
  }
  if (exceeds(text, run.limits.max_value_bytes)) {
    const what = `the ${name} of ${hook}() takes more bytes than the limit`;
    throw overLimit("RESOURCE_LIMIT", what, "max_value_bytes", run.limits);
  }
}

/** Numbers a call and sends it. `fields` holds JSON texts. */
function accept(kind, scope, prompt, fields) {
  if (accepted >= run.limits.max_total_agents) {
    run.callsOverCap++;
    const cause = `${kind}() would pass this run's cap of ${run.limits.max_total_agents} calls`;
    const fix = "raise --max-total-agents (limits.max_total_agents) to allow more";
    throw workflowError("AGENT_CAP", `${cause}; ${fix}`);
  }
  fields.prompt = stringify(toWellFormed(prompt));
  fields.label ??= stringify(defaultLabel(prompt));
  if (scope.phase !== null) fields.phase ??= stringify(scope.phase);
  const throws = fields.throws === "true";
  delete fields.throws;
  let members = "";
  for (const key in fields) members += `,"${key}":${fields[key]}`;

  const stack = here();
  // A full stack can throw at any call, so the number is taken only after the last of them.
  const seq = accepted + 1;
  const call = { stack, throws, resolve: null, reject: null };
  const result = new Promise((resolve, reject) => {
    call.resolve = resolve;
    call.reject = reject;
  });
  if (!call.resolve) return result;
  sendJson(`{"type":"Called","call":{"seq":${seq},"kind":"${kind}"${members}}}`);
  open[(accepted = seq)] = call;
  run.awaited++;
  return result;
}

function defaultLabel(prompt) {
  let end = indexOf(prompt, "\n");
  if (end < 0) end = prompt.length;
  else if (prompt[end - 1] === "\r") end--;
  return clip(slice(prompt, 0, end), MAX_DEFAULT_LABEL_LENGTH);
}

function callEnded({ seq, value = "null", outputTokens = 0, errorCode, error, kind }) {
  const call = open[seq];
  if (!call) return;
  delete open[seq];
  run.awaited--;
  spent += outputTokens;
  if (errorCode) call.reject(workflowError(errorCode, error ?? errorCode, call.stack));
  else if (kind && call.throws) call.reject(failure(kind, error, call.stack));
  else call.resolve(parse(value));
}

/** An ordinary error, unlike a WorkflowError, so that it costs parallel() only its own item. */
function failure(kind, message, stack) {
  const error = new Error(message ?? kind);
  error.kind = kind;
  error.stack = stack;
  return error;
}

Object.assign(exports, { agent, ask, shell, budget, callEnded, resolveConflict });
