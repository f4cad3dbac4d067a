// What every part of one run shares: its settings, its clock and its outbox.

const { stringify } = require("builtins");
const { describe, fatalOf, isOutOfMemory } = require("errors");
const { clip } = require("text");

const MAX_ERROR_LENGTH = 16_384;

const run = {
  /** The Begin message, and its `limits`. */
  begin: null,
  limits: null,
  /** The version of the semantics. What could change a replay applies only from its own on. */
  rules: Infinity,
  /** The clock of the input in hand, and that input's index in its step. */
  clock: 0,
  input: 0,
  /** How many calls and timers could still wake the script. */
  awaited: 0,
  /** How many calls `max_total_agents` has refused. */
  callsOverCap: 0,
  ended: false,
};

let outbox = "";

/** Queues one output, given as JSON text. */
function sendJson(text) {
  if (!run.ended) outbox += `${text}\n`;
}

function send(type, fields) {
  // With no prototype, a script's Object.prototype.toJSON has no say.
  sendJson(stringify({ __proto__: null, type, ...fields }));
}

function takeOutbox() {
  const lines = outbox;
  outbox = "";
  return lines;
}

/** Sends the last output. */
function end(type, fields) {
  send(type, fields);
  run.ended = true;
  python.end();
}

/** Ends the run if the engine has refused memory: what the script makes of that is not sound. */
function checkMemory(thrown) {
  if (isOutOfMemory(thrown)) python.note_out_of_memory();
}

function endWithThrow(thrown) {
  checkMemory(thrown);
  const errorCode = fatalOf(thrown)?.code;
  let error = clip(describe(thrown), MAX_ERROR_LENGTH);
  if (errorCode === "AGENT_CAP") {
    error += `. The script has asked for ${run.limits.max_total_agents + run.callsOverCap} so far`;
  }
  end("Threw", { error, errorCode });
}

Object.assign(exports, { run, send, sendJson, takeOutbox, end, endWithThrow, checkMemory });
