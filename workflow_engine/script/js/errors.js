// WorkflowError, and the words for anything that a script throws.

const { Error, String, exec, getPrototypeOf, isArray, isError } = require("builtins");
const { stringify, weakGet, weakSet } = require("builtins");

const SCRIPT_FRAME = /script\/(.*):(\d+):\d+\)?$/m;
const OUT_OF_MEMORY = InternalError.prototype;

// The default of 10 frames can end inside the hooks, short of the script's own line.
Error.stackTraceLimit = 64;

class WorkflowError extends Error {
  name = "WorkflowError";
  fatal = true;
  code;
}

// What makes an error fatal is its entry here, which a script can neither add nor change.
const genuine = new WeakMap();

/** The stack at this moment, to be handed to `workflowError` later. */
const here = () => new Error().stack;

/** Names the innermost line of a script in `stack`. */
function placeIn(stack) {
  const frame = typeof stack === "string" && exec(SCRIPT_FRAME, stack);
  return frame ? ` (line ${frame[2]} of ${frame[1]})` : "";
}

function workflowError(code, cause, stack = here()) {
  const message = cause + placeIn(stack);
  const error = new WorkflowError(message);
  error.code = code;
  weakSet(genuine, error, { code, message });
  return error;
}

const invalidArgument = (cause) => workflowError("INVALID_ARGUMENT", cause);

/** The settings that cannot be raised any further in this run. */
const atMaximum = { __proto__: null };

/** Says that `what` is over a limit, and which setting raises it. */
function overLimit(code, what, setting, limits) {
  const fix = atMaximum[setting]
    ? `limits.${setting} can go no higher, so make it smaller`
    : `raise limits.${setting} to allow more`;
  return workflowError(code, `${what} (${limits[setting]}); ${fix}`);
}

/** `{code, message}` for a real WorkflowError, and otherwise undefined. */
const fatalOf = (thrown) => weakGet(genuine, thrown);

function isOutOfMemory(thrown) {
  if (!isError(thrown) || getPrototypeOf(thrown) !== OUT_OF_MEMORY) return false;
  return thrown.message === "out of memory";
}

function describe(thrown) {
  const fatal = fatalOf(thrown);
  if (fatal) return fatal.message;
  try {
    if (isError(thrown)) return String(thrown) + placeIn(thrown.stack);
    return typeof thrown === "object" ? (stringify(thrown) ?? String(thrown)) : String(thrown);
  } catch {
    return "a value that cannot be printed";
  }
}

/** Any value as text: a string as it is, and an object as JSON where that can be done. */
const textOf = (value) => (typeof value === "string" ? value : describe(value));

/** What a script passed, for a message that says what it should have passed. */
function kindOf(value) {
  if (value === null || value === undefined || typeof value === "number") return `${value}`;
  if (value === "") return "an empty string";
  if (isArray(value)) return "an array";
  if (typeof value !== "object") return `a ${typeof value}`;
  return typeof value.then === "function" ? "a promise" : "an object";
}

Object.assign(exports, { here, placeIn, workflowError, invalidArgument, atMaximum, overLimit });
Object.assign(exports, { fatalOf, isOutOfMemory, describe, kindOf, textOf });
