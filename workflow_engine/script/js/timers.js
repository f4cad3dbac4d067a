// Timers are set here and kept by the run, which fires them as inputs.

const { apply, ceil } = require("builtins");
const { invalidArgument, kindOf, overLimit } = require("errors");
const { endWithThrow, run, send } = require("run");

const MAX_DELAY_MS = 1e13; // 317 years; the ledger's numbers have 14 digits
const enqueueJob = globalThis.queueMicrotask;

const pending = { __proto__: null };
let issued = 0;

function setTimeout(callback, delay, ...values) {
  checkCallback("setTimeout", callback);
  if (issued >= run.limits.max_narration_events) {
    const what = "the script has set more timers than the limit";
    throw overLimit("RESOURCE_LIMIT", what, "max_narration_events", run.limits);
  }
  const wanted = ceil(delay);
  const delayMs = wanted > MAX_DELAY_MS ? MAX_DELAY_MS : wanted > 0 ? wanted : 0;
  const id = ++issued;
  send("TimerSet", { id, delayMs, input: run.input });
  pending[id] = { callback, values };
  run.awaited++;
  return id;
}

function clearTimeout(id) {
  if (typeof id === "number" && take(id)) send("TimerCleared", { id });
}

function timerFired({ id }) {
  const timer = take(id);
  if (timer) callUnguarded(timer.callback, timer.values);
}

function queueMicrotask(callback) {
  checkCallback("queueMicrotask", callback);
  enqueueJob(() => callUnguarded(callback, []));
}

function checkCallback(hook, callback) {
  if (typeof callback === "function") return;
  throw invalidArgument(`${hook}() requires a function, but got ${kindOf(callback)}`);
}

function take(id) {
  const timer = pending[id];
  if (timer) run.awaited--;
  delete pending[id];
  return timer;
}

/** No code of the script's is above a callback to catch what it throws, so that ends the run. */
function callUnguarded(callback, values) {
  try {
    apply(callback, undefined, values);
  } catch (thrown) {
    endWithThrow(thrown);
  }
}

Object.assign(exports, { setTimeout, clearTimeout, queueMicrotask, timerFired });
