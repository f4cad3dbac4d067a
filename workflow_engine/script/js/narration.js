// phase() and log().

const { invalidArgument, kindOf, overLimit, textOf } = require("errors");
const { MAX_NAME_LENGTH } = require("options");
const { run, send } = require("run");
const { clip, rationed } = require("text");

const clipText = rationed({ most: 65_536, total: 16_000_000, least: 200 });
const warned = { __proto__: null };
let narrated = 0;

function narrate(kind, text) {
  if (++narrated > run.limits.max_narration_events) {
    const what = "the script has narrated more events than the limit";
    throw overLimit("RESOURCE_LIMIT", what, "max_narration_events", run.limits);
  }
  send("Narrated", { kind, text: clipText(text) });
}

function phase(scope, title) {
  if (scope.relaxed && !(title = textOf(title))) return;
  if (typeof title !== "string" || title === "") {
    throw invalidArgument(`phase() requires a non-empty title string, but got ${kindOf(title)}`);
  }
  const clipped = clip(title, MAX_NAME_LENGTH);
  narrate("phase", clipped);
  scope.phase = clipped;
}

function log(message) {
  if (typeof message !== "string") {
    const cause = `log() requires a message string, but got ${kindOf(message)}`;
    throw invalidArgument(`${cause}; console.log() takes any value`);
  }
  narrate("log", message);
}

/** Says, once for each cause, that a call goes on without one of its options. */
function warnOfIgnored(cause) {
  if (!warned[cause]) narrate("log", `warning: ignored: ${cause}`);
  warned[cause] = true;
}

Object.assign(exports, { phase, log, warnOfIgnored });
